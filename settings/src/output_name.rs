//! Names a recording's folder, from the user's pattern or by default.

use std::fmt;

/// The facts from which the name of a recording's folder is made.
pub struct OutputName<'a> {
    /// The file name of the program, which is part of the default name.
    pub program: &'a str,
    /// The program's process id, which `%p` stands for.
    pub pid: u32,
    /// The machine's name, which `%h` stands for.
    pub host: &'a str,
    /// The program's MPI rank, which `%r` stands for. It is `None` outside MPI.
    pub rank: Option<&'a str>,
}

impl OutputName<'_> {
    /// Writes `pattern` with `%p`, `%h`, `%r` and `%%` filled in, or else the default name.
    pub fn write(&self, pattern: Option<&str>, out: &mut impl fmt::Write) -> fmt::Result {
        match pattern {
            Some(pattern) => self.write_pattern(pattern, out),
            None => self.write_default(out),
        }
    }

    fn write_default(&self, out: &mut impl fmt::Write) -> fmt::Result {
        write!(out, "memprof.{}", self.program)?;
        if let Some(rank) = self.rank {
            write!(out, ".{}.rank{rank}", self.host)?;
        }
        write!(out, ".{}", self.pid)
    }

    fn write_pattern(&self, pattern: &str, out: &mut impl fmt::Write) -> fmt::Result {
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            if character != '%' {
                out.write_char(character)?;
                continue;
            }
            match characters.next() {
                Some('p') => write!(out, "{}", self.pid)?,
                Some('h') => out.write_str(self.host)?,
                Some('r') => out.write_str(self.rank.unwrap_or("0"))?,
                Some('%') | None => out.write_char('%')?,
                Some(other) => write!(out, "%{other}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(pattern: Option<&str>, rank: Option<&str>) -> String {
        let facts = OutputName {
            program: "app",
            pid: 7,
            host: "h1",
            rank,
        };
        let mut text = String::new();
        facts.write(pattern, &mut text).unwrap();
        text
    }

    #[test]
    fn output_names_fill_their_placeholders() {
        assert_eq!(name(None, None), "memprof.app.7");
        assert_eq!(name(None, Some("3")), "memprof.app.h1.rank3.7");
        assert_eq!(name(Some("%h-%r-%p-%%-%x"), Some("3")), "h1-3-7-%-%x");
    }
}
