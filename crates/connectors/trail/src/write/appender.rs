//! Appends frames to a trail and commits them. Its caller holds the trail's lock.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};

use rowferry_core::{Error, Result, failpoint};
use rowferry_local::platform::Positioned;
use rowferry_local::try_sync_folder;

use crate::format::{
    Address, Commit, Head, HeadFile, Header, Kind, Packer, Record, Segment, TableNews, json,
};
use crate::read::Reader;
use crate::readers;
use crate::trail::{Trail, create_whole, failed, private};

/// A frame is ended once it holds this much, so that it stays in a core's cache.
const FRAME_BYTES: usize = 256 << 10;
const LAST_FILE: u32 = 999_999_999;

pub struct Appender {
    trail: Trail,
    head: HeadFile,
    file: File,
    /// The size at which a file is ended, and the offset from which this one's counts.
    file_bytes: (u64, u64),
    packer: Packer,
    /// Those of the frame in the making.
    records: Vec<u8>,
    /// What a file that began now would start with.
    pub header: Header,
    news: Option<Address>,
}

impl Appender {
    /// Creates the trail, or checks its last file and cuts a torn tail off.
    pub fn open(trail: &Trail, file_bytes: u64) -> Result<Self> {
        let head = match HeadFile::find(trail, true)? {
            Some(head) => head,
            None => create(trail)?,
        };
        let Head { id, end, news } = head.head;
        let header = if head.head.is_empty() { Header::default() } else { Reader::summary(trail)? };
        check_tail(trail, &head.head)?;
        cut_tail(trail, &head.head)?;
        let (path, is_new) = (trail.file(end.file), head.head.is_empty());
        let file = private().create_new(is_new).open(&path).map_err(failed("open", &path))?;
        let (packer, records) = (Packer::new(id, end)?, Vec::new());
        let mut own = Self {
            trail: trail.clone(),
            head,
            file,
            file_bytes: (file_bytes, 0),
            packer,
            records,
            header,
            news,
        };
        if is_new {
            own.begin_file(0)?;
        }
        Ok(own)
    }

    #[inline]
    pub fn add(&mut self, record: Record<'_>) -> Result<()> {
        record.write(&mut self.records);
        match record {
            Record::Begin { committed_at, .. } => {
                (self.header.is_inside, self.header.latest) =
                    (true, self.header.latest.max(Some(committed_at)));
            }
            Record::Commit => self.header.is_inside = false,
            Record::Change { .. } => {}
        }
        if self.records.len() >= FRAME_BYTES.min(self.file_bytes.0 as usize) {
            self.end_frame()?;
            self.roll_if_full()?;
            self.write()?;
        }
        Ok(())
    }

    pub fn add_news(&mut self, news: TableNews) -> Result<()> {
        self.end_frame()?;
        let news = TableNews { previous: self.news.replace(self.packer.at), ..news };
        self.header
            .catalog
            .apply(&news)
            .ok_or_else(|| Error::data("a trail cannot hold the table's definition"))?;
        self.packer.add(Kind::Table, &json(&news))
    }

    /// Only between transactions.
    pub fn commit(&mut self, commit: Commit) -> Result<()> {
        if self.header.is_inside {
            return Err(Error::data("a trail cannot commit part of a transaction"));
        }
        self.end_frame()?;
        self.roll_if_full()?;
        self.packer.add(Kind::Commit, &json(&commit))?;
        self.sync()?;
        failpoint("before head");
        self.head.publish(Head { end: self.packer.at, news: self.news, ..self.head.head })?;
        self.header.state.apply(commit);
        Ok(())
    }

    fn end_frame(&mut self) -> Result<()> {
        if !self.records.is_empty() {
            self.packer.add(Kind::Changes, &self.records)?;
            self.records.clear();
        }
        Ok(())
    }

    fn roll_if_full(&mut self) -> Result<()> {
        let (Address { file, offset }, (most, start)) = (self.packer.at, self.file_bytes);
        // However large the definitions are, they take at most half of a file.
        if offset < most.max(2 * start) {
            return Ok(());
        }
        if file >= LAST_FILE {
            return Err(Error::usage("the trail has no file number left").with_hint("capture to a new one"));
        }
        self.packer.add(Kind::End, &[])?;
        self.sync()?;
        let path = self.trail.file(file + 1);
        self.file = private().create_new(true).open(&path).map_err(failed("create", &path))?;
        failpoint("after rolling");
        self.begin_file(file + 1)
    }

    fn begin_file(&mut self, number: u32) -> Result<()> {
        self.packer.start_file(number);
        self.packer.add(Kind::Header, &json(&self.header))?;
        self.file_bytes.1 = self.packer.at.offset;
        try_sync_folder(&self.trail.file(number)).map_err(|cause| self.failure(cause))
    }

    fn write(&mut self) -> Result<()> {
        let Packer { at, bytes, .. } = &self.packer;
        self.file.write_all_at(bytes, at.offset - bytes.len() as u64).map_err(|cause| self.failure(cause))?;
        self.packer.bytes.clear();
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.write()?;
        self.file.sync_data().map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: std::io::Error) -> Error {
        failed("write", &self.trail.file(self.packer.at.file))(cause).with_hint(
            "nothing is lost, as the source keeps all that the trail has not committed; make room, as by rowferry \
             trail purge, and run the capture again",
        )
    }
}

/// Gives back the room of all that is not committed. After a failed commit, only the head's file tells what that is.
impl Drop for Appender {
    fn drop(&mut self) {
        if self.packer.at != self.head.head.end {
            drop(self.head.refresh().and_then(|_| cut_tail(&self.trail, &self.head.head)));
        }
    }
}

fn create(trail: &Trail) -> Result<HeadFile> {
    let random = || u128::from(RandomState::new().hash_one(()));
    let head = Head { id: (random() << 64 | random()).to_le_bytes(), end: Address::default(), news: None };
    readers::create(trail)?;
    create_whole(&trail.part("head"), &head.bytes())?;
    HeadFile::find(trail, true)?
        .ok_or_else(|| Error::usage(format!("the trail {trail} has just been removed")))
}

/// A crash leaves at most one commit past the head. More means an old head, and cutting would lose changes.
pub fn check_tail(trail: &Trail, head: &Head) -> Result<()> {
    let (mut segment, mut commit_count) = (Segment::new(trail, head.id)?, 0);
    let mut at = head.end.max(Address::first_in(0));
    while let Ok(frame) = segment.frame(at, Address::first_in(u32::MAX)) {
        (at, commit_count) = (frame.next, commit_count + u8::from(frame.kind == Kind::Commit));
        if commit_count > 1 {
            return Err(Error::data(format!(
                "{} is older than the trail's files, which have commits after offset {} of {}",
                trail.part("head").display(),
                head.end.offset,
                trail.file(head.end.file).display()
            ))
            .with_hint("put back the head that belongs to them, or capture to a new trail"));
        }
    }
    Ok(())
}

fn cut_tail(trail: &Trail, head: &Head) -> Result<()> {
    let is_torn = |number: &u32| *number > head.end.file || head.is_empty();
    for path in trail.numbers()?.into_iter().rev().filter(is_torn).map(|number| trail.file(number)) {
        fs::remove_file(&path).map_err(failed("remove", &path))?;
    }
    if head.is_empty() {
        return Ok(());
    }
    let path = trail.file(head.end.file);
    private()
        .open(&path)
        .and_then(|file| file.set_len(head.end.offset))
        .map_err(failed("cut the tail off", &path))
}
