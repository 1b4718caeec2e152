//! Settings that the library and the commands both read. Nothing here allocates.

use std::fmt;

pub const OUTPUT: &str = "MEMPROF_OUTPUT";
pub const SOURCE: &str = "MEMPROF_SOURCE";
pub const FREQUENCY: &str = "MEMPROF_FREQUENCY";
pub const MIN_SIZE: &str = "MEMPROF_MIN_SIZE";
pub const FAULTS: &str = "MEMPROF_FAULTS";
pub const FOLD: &str = "MEMPROF_FOLD";
pub const PLAN: &str = "MEMPROF_PLAN";
/// Set by `memprof run`: the compiled plan to apply, with no recording.
pub const PLACING: &str = "MEMPROF_PLACING";
pub const PAUSED: &str = "MEMPROF_PAUSED";
pub const MIN_LATENCY: &str = "MEMPROF_MIN_LATENCY";
pub const L3_MISS_ONLY: &str = "MEMPROF_L3_MISS_ONLY";
/// A folder to read in place of `/sys/bus/event_source/devices`.
pub const PMU_DIR: &str = "MEMPROF_PMU_DIR";
/// Set for descendants: the absolute path of the recording that they join.
pub const RECORDING: &str = "MEMPROF_RECORDING";
/// Set for the self-test's workload, the one case in which the library records `memprof` itself.
pub const RECORD_SELF: &str = "MEMPROF_RECORD_SELF";
/// Where Open MPI, MPICH, PMIx and Slurm put a process's rank.
pub const RANK_VARIABLES: [&str; 4] = [
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "SLURM_PROCID",
];

/// Where they put the number of ranks, and something that tells one job from another.
pub const JOB_SIZE_VARIABLES: [&str; 3] =
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
pub const JOB_VARIABLES: [&str; 4] = [
    "PMIX_NAMESPACE",
    "OMPI_MCA_ess_base_jobid",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
];

/// Reads `4096`, `4k`, `1MiB` or `1.5 gb`. Every unit is a power of 1,024.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let (prefix, suffix) = unit
        .trim_start()
        .as_bytes()
        .split_first()
        .unwrap_or((&b'b', &[]));
    let power = b"bkmgt"
        .iter()
        .position(|letter| letter.eq_ignore_ascii_case(prefix))?;
    let spelled_out =
        power > 0 && (suffix.eq_ignore_ascii_case(b"b") || suffix.eq_ignore_ascii_case(b"ib"));
    let bytes = number.parse::<f64>().ok()? * (1u64 << (10 * power)) as f64;
    ((suffix.is_empty() || spelled_out)
        && bytes < u64::MAX as f64
        && (power > 0 || bytes.fract() == 0.0))
        .then_some(bytes as u64)
}

/// What the placeholders of an output name stand for.
pub struct OutputName<'a> {
    pub program: &'a str,
    pub pid: u32,
    pub host: &'a str,
    pub rank: Option<&'a str>,
}

impl OutputName<'_> {
    /// Writes `pattern` with `%p`, `%h`, `%r` and `%%` filled in, or the default name.
    pub fn write(&self, pattern: Option<&str>, out: &mut impl fmt::Write) -> fmt::Result {
        let Some(pattern) = pattern else {
            return match self.rank {
                Some(rank) => write!(
                    out,
                    "memprof.{}.{}.rank{rank}.{}",
                    self.program, self.host, self.pid
                ),
                None => write!(out, "memprof.{}.{}", self.program, self.pid),
            };
        };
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

    #[test]
    fn sizes_read_in_every_usual_spelling() {
        for (text, bytes) in [
            ("4096", 4096),
            ("4k", 4096),
            ("1MiB", 1 << 20),
            (" 1.5 gb ", 3 << 29),
            ("7B", 7),
        ] {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
        for text in [
            "",
            "k",
            "-1",
            "4x",
            "4kk",
            "1.5",
            "1,024",
            "4bb",
            "99999999999t",
        ] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }

    #[test]
    fn output_names_fill_their_placeholders() {
        let name = |pattern, rank| {
            let mut text = String::new();
            OutputName {
                program: "app",
                pid: 7,
                host: "h1",
                rank,
            }
            .write(pattern, &mut text)
            .unwrap();
            text
        };
        assert_eq!(name(None, None), "memprof.app.7");
        assert_eq!(name(None, Some("3")), "memprof.app.h1.rank3.7");
        assert_eq!(name(Some("%h-%r-%p-%%-%x"), Some("3")), "h1-3-7-%-%x");
    }
}
