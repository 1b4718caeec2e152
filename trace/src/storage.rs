//! Says where a recording's log can lie while the program runs. Nothing here allocates.
//!
//! The log is mapped by every process, and locked. Where the recording's folder does not allow
//! that, the log is in a *live folder* on local storage, and is copied over at the end. A shared
//! file system is avoided too, since a page of it can stall or fail at any write.

/// In a recording, this file has the path of its live folder, if it has one.
pub const TO_LIVE_FOLDER: &str = "live-folder";
/// In a live folder, this file has the path of its recording.
pub const TO_RECORDING: &str = "recording";
/// The name of a live folder starts so.
pub const LIVE_FOLDER_PREFIX: &str = "memprof-live.";
/// A live folder is made in the first of these that will do, after the one that `TMPDIR` names.
pub const LOCAL_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// The numbers by which `statfs` knows the file systems that several hosts can have mounted.
const SHARED_FILE_SYSTEMS: [(&str, u32); 14] = [
    ("9p", 0x0102_1997),
    ("AFS", 0x5346_414f),
    ("kAFS", 0x6b41_4653),
    ("BeeGFS", 0x1983_0326),
    ("Ceph", 0x00c3_6400),
    ("CIFS", 0xff53_4d42),
    ("GFS2", 0x0116_1970),
    ("GPFS", 0x4750_4653),
    ("Lustre", 0x0bd0_0bd0),
    ("NFS", 0x6969),
    ("OCFS2", 0x7461_636f),
    ("OrangeFS", 0x2003_0528),
    ("PanFS", 0xaad7_aaea),
    ("SMB2", 0xfe53_4d42),
];

/// Tells whether `statfs` has given the type of a shared file system.
pub fn is_shared_file_system(kind: i64) -> bool {
    let mut known = SHARED_FILE_SYSTEMS.iter();
    known.any(|&(_, number)| number == kind as u32)
}
