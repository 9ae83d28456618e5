//! The file that says where a trail's committed part ends. It is less than a sector, and is overwritten in place.

use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use rowferry_core::{Error, Result};
use rowferry_local::platform::Positioned;

use super::{Address, Id, MAGIC, VERSION, take};
use crate::trail::{Trail, failed, optional, private};

const HEAD_BYTES: usize = 56;
/// A read that meets a write may get part of each.
const READ_ATTEMPTS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub id: Id,
    /// Just after the last commit. The default if there has been none.
    pub end: Address,
    /// The last frame with news of a table.
    pub news: Option<Address>,
}

impl Head {
    pub fn is_empty(&self) -> bool {
        self.end == Address::default()
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &self.id].concat();
        for address in [self.end, self.news.unwrap_or_default()] {
            bytes.extend(address.file.to_le_bytes().into_iter().chain(address.offset.to_le_bytes()));
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let rest = &mut body.get(12..).filter(|_| crc32fast::hash(body).to_le_bytes() == *checksum)?;
        let id = take(rest)?;
        let mut address = || {
            Some(Address { file: u32::from_le_bytes(take(rest)?), offset: u64::from_le_bytes(take(rest)?) })
        };
        Some(Self { id, end: address()?, news: Some(address()?).filter(|news| *news != Address::default()) })
    }
}

pub struct HeadFile {
    file: File,
    path: PathBuf,
    /// Known to be durable.
    pub head: Head,
}

impl HeadFile {
    /// `None` if there is no trail.
    pub fn find(trail: &Trail, writes: bool) -> Result<Option<Self>> {
        let path = trail.part("head");
        let open = || optional(private().write(writes).open(&path)).map_err(failed("open", &path));
        let file = match open()? {
            Some(file) => file,
            None => match (trail.refuse_stray_files(), open()?) {
                // A capture has begun meanwhile.
                (_, Some(file)) => file,
                (stray, None) => return stray.map(|()| None),
            },
        };
        let unread = Head { id: Id::default(), end: Address::default(), news: None };
        let mut own = Self { file, path, head: unread };
        own.refresh()?;
        Ok(Some(own))
    }

    /// For a reader, who needs a trail with a commit in it.
    pub fn open(trail: &Trail) -> Result<Self> {
        Self::find(trail, false)?.filter(|own| !own.head.is_empty()).ok_or_else(|| {
            Error::usage(format!("there is no trail at {trail}"))
                .with_hint("name it as rowferry capture did, without the digits that end its files' names")
        })
    }

    /// Returns whether it has moved.
    pub fn refresh(&mut self) -> Result<bool> {
        let head = self.read()?;
        if head == self.head {
            return Ok(false);
        }
        // A file system that cannot be written has nothing to sync.
        let is_fixed = |cause: &std::io::Error| {
            matches!(cause.kind(), ErrorKind::ReadOnlyFilesystem | ErrorKind::InvalidInput)
        };
        let synced =
            self.file.sync_data().or_else(|cause| if is_fixed(&cause) { Ok(()) } else { Err(cause) });
        synced.map_err(failed("sync", &self.path))?;
        self.head = head;
        Ok(true)
    }

    fn read(&self) -> Result<Head> {
        let mut bytes = [0; HEAD_BYTES + 1];
        for _ in 0..READ_ATTEMPTS {
            let length = self.file.read_at(&mut bytes, 0).map_err(failed("read", &self.path))?;
            super::check_magic(&self.path, &bytes[..length])?;
            if let Some(head) = Head::parse(&bytes[..length]) {
                return Ok(head);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Err(Error::data(format!("{} is damaged at offset 0: its checksum is wrong", self.path.display()))
            .with_hint("it cannot be told where the trail ends; capture to a new one"))
    }

    pub fn publish(&mut self, head: Head) -> Result<()> {
        let written = self.file.write_all_at(&head.bytes(), 0).and_then(|()| self.file.sync_data());
        written.map(|()| self.head = head).map_err(failed("write", &self.path))
    }
}
