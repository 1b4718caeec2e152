//! A plan's text, however an editor saved it.

use anyhow::{Context, Result, anyhow, ensure};
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;

pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            anyhow!(
                "cannot read the plan {}: {}; `memreport --plan` writes one",
                path.display(),
                error.kind()
            )
        })?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "{} is over 16 MiB, so it is no plan; name the TOML file",
        path.display()
    );
    let text = decode(&bytes)
        .with_context(|| format!("{} is not UTF-8 text; save it as that", path.display()))?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

fn decode(bytes: &[u8]) -> Option<String> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes.to_vec()).ok(),
    };
    String::from_utf16(
        &bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(unit)
            .collect::<Vec<_>>(),
    )
    .ok()
}
