//! The terminal in full-screen mode, which is given back to the shell however `top` ends.

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use std::io::{self, Write};
use std::time::Duration;

/// This is taken for the size of a terminal that does not tell its own.
const CLASSIC_SIZE: ScreenSize = ScreenSize {
    columns: 80,
    rows: 24,
};

/// The terminal, for as long as it is in full-screen mode. Dropping this restores it.
pub struct Screen(());

/// The size of the terminal, in characters.
pub struct ScreenSize {
    /// Its width.
    pub columns: usize,
    /// Its height.
    pub rows: usize,
}

/// Something that the user has done.
pub enum ScreenInput {
    /// They typed this character.
    Key(char),
    /// They pressed `q`, Escape or Ctrl-C.
    Quit,
    /// They changed the size of the window.
    Resized,
}

impl Screen {
    /// Takes the terminal over.
    pub fn enter() -> io::Result<Screen> {
        terminal::enable_raw_mode()?;
        // From here on, an error drops this and so restores the terminal.
        let screen = Screen(());
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;
        Ok(screen)
    }

    /// Returns the terminal's present size.
    pub fn size(&self) -> ScreenSize {
        match terminal::size() {
            Ok((columns @ 1.., rows @ 1..)) => ScreenSize {
                columns: columns.into(),
                rows: rows.into(),
            },
            _ => CLASSIC_SIZE,
        }
    }

    /// Replaces all that is on the screen with `text`, in one write so that it does not flicker.
    pub fn show(&self, text: &str) -> io::Result<()> {
        let mut lines = text.lines();
        let mut bytes = Vec::new();
        for row in 0..self.size().rows as u16 {
            queue!(
                bytes,
                cursor::MoveTo(0, row),
                Clear(ClearType::UntilNewLine)
            )?;
            bytes.extend(lines.next().unwrap_or("").as_bytes());
        }
        io::stdout().write_all(&bytes)?;
        io::stdout().flush()
    }

    /// Returns the next thing that the user has done, without waiting for one.
    pub fn input(&self) -> io::Result<Option<ScreenInput>> {
        if !event::poll(Duration::ZERO)? {
            return Ok(None);
        }
        let input = match event::read()? {
            Event::Key(key) => meaning_of(key),
            Event::Resize(..) => Some(ScreenInput::Resized),
            _ => None,
        };
        Ok(input)
    }
}

fn meaning_of(key: KeyEvent) -> Option<ScreenInput> {
    let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
    match key.code {
        KeyCode::Esc | KeyCode::Char('q') => Some(ScreenInput::Quit),
        // In raw mode, Ctrl-C is a key and sends no signal.
        KeyCode::Char('c') if has_control => Some(ScreenInput::Quit),
        KeyCode::Char(character) => Some(ScreenInput::Key(character)),
        _ => None,
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let left = execute!(
            io::stdout(),
            cursor::Show,
            terminal::EnableLineWrap,
            terminal::LeaveAlternateScreen
        );
        if let Err(error) = left {
            log::warn!("cannot leave the full screen: {error}");
        }
        if let Err(error) = terminal::disable_raw_mode() {
            log::warn!("cannot restore the terminal's mode: {error}");
        }
    }
}
