//! The terminal in full-screen mode, which is given back however we leave.

use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use std::io::{self, Write};
use std::time::Duration;

pub struct Screen(());

pub enum Input {
    Key(char),
    Quit,
    Resized,
}

impl Screen {
    pub fn enter() -> io::Result<Screen> {
        terminal::enable_raw_mode()?;
        let screen = Screen(());
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )
        .map(|()| screen)
    }

    /// Columns and rows.
    pub fn size(&self) -> (usize, usize) {
        terminal::size()
            .ok()
            .filter(|(columns, rows)| *columns.min(rows) > 0)
            .map_or((80, 24), |(columns, rows)| (columns.into(), rows.into()))
    }

    pub fn show(&self, text: &str) -> io::Result<()> {
        let mut frame = Vec::new();
        for (row, line) in (0..).zip(
            text.lines()
                .chain(std::iter::repeat(""))
                .take(self.size().1),
        ) {
            queue!(
                frame,
                cursor::MoveTo(0, row),
                Clear(ClearType::UntilNewLine)
            )?;
            frame.extend(line.as_bytes());
        }
        io::stdout()
            .write_all(&frame)
            .and_then(|()| io::stdout().flush())
    }

    pub fn input(&self) -> io::Result<Option<Input>> {
        Ok(
            match event::poll(Duration::ZERO)?.then(event::read).transpose()? {
                Some(Event::Key(key)) => match key.code {
                    KeyCode::Esc | KeyCode::Char('q') => Some(Input::Quit),
                    KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                        Some(Input::Quit)
                    }
                    KeyCode::Char(letter) => Some(Input::Key(letter)),
                    _ => None,
                },
                Some(Event::Resize(..)) => Some(Input::Resized),
                _ => None,
            },
        )
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        _ = execute!(
            io::stdout(),
            cursor::Show,
            terminal::EnableLineWrap,
            terminal::LeaveAlternateScreen
        );
        _ = terminal::disable_raw_mode();
    }
}
