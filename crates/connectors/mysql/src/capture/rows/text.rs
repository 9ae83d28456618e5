//! Text in any of the server's character sets, into UTF-8.
//!
//! The server's tables differ from the standard ones in many small ways, so it is asked for them, a page at a time.

use std::collections::HashMap;

use rowferry_core::Result;

/// Stands for bytes that have no character. It is not UTF-8, so conversion refuses the value and names its row.
const NO_CHARACTER: u8 = 0xff;

/// Gives the character, if there is one, for each byte that may follow a prefix.
pub trait Pages {
    fn page(&mut self, charset: &str, prefix: &[u8]) -> Result<Vec<Option<char>>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf16 { is_little_endian: bool },
    Utf32,
    Paged(String),
}

impl Encoding {
    pub fn of(charset: &str) -> Self {
        match charset {
            "utf8" | "utf8mb3" | "utf8mb4" | "binary" => Self::Utf8,
            "ucs2" | "utf16" | "utf16le" => Self::Utf16 { is_little_endian: charset == "utf16le" },
            "utf32" => Self::Utf32,
            _ => Self::Paged(charset.to_owned()),
        }
    }
}

pub fn most_bytes_per_character(charset: &str) -> u32 {
    match charset {
        "big5" | "sjis" | "cp932" | "euckr" | "gb2312" | "gbk" | "ucs2" => 2,
        "ujis" | "eucjpms" | "utf8" | "utf8mb3" => 3,
        "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030" => 4,
        _ => 1,
    }
}

/// The length of the character that `text` starts with.
fn character_length(charset: &str, text: &[u8]) -> usize {
    match (text, charset) {
        ([..=0x7f, ..], _) => 1,
        ([0x81..=0x9f | 0xe0..=0xfc, ..], "sjis" | "cp932") => 2,
        ([0x8f, ..], "ujis" | "eucjpms") => 3,
        ([_, b'0'..=b'9', ..], "gb18030") => 4,
        (_, "big5" | "euckr" | "gb2312" | "gbk" | "ujis" | "eucjpms" | "gb18030") => 2,
        _ => 1,
    }
}

#[derive(Default)]
struct Table {
    single: Vec<Option<char>>,
    keeps_ascii: bool,
    longer: HashMap<Vec<u8>, Vec<Option<char>>>,
}

#[derive(Default)]
pub struct Recoder {
    /// By character set. There are only ever a few.
    tables: Vec<(String, Table)>,
}

impl Recoder {
    #[inline]
    pub fn recode<'a>(
        &mut self,
        encoding: &Encoding,
        text: &'a [u8],
        out: &'a mut Vec<u8>,
        pages: &mut dyn Pages,
    ) -> Result<&'a [u8]> {
        out.clear();
        match encoding {
            Encoding::Utf8 => return Ok(text),
            Encoding::Utf16 { is_little_endian } => {
                let unit = if *is_little_endian { u16::from_le_bytes } else { u16::from_be_bytes };
                let units = text.as_chunks().0.iter().copied().map(unit);
                char::decode_utf16(units).for_each(|character| put(character.ok(), out));
            }
            Encoding::Utf32 => {
                text.as_chunks()
                    .0
                    .iter()
                    .for_each(|unit| put(char::from_u32(u32::from_be_bytes(*unit)), out));
            }
            Encoding::Paged(charset) => {
                let table = self.table(charset, pages)?;
                if table.keeps_ascii && text.is_ascii() {
                    return Ok(text);
                }
                table.recode(charset, text, out, pages)?;
            }
        }
        Ok(out)
    }

    fn table(&mut self, charset: &str, pages: &mut dyn Pages) -> Result<&mut Table> {
        let position = self.tables.iter().position(|(name, _)| name == charset).unwrap_or(self.tables.len());
        if position == self.tables.len() {
            let single = pages.page(charset, &[])?;
            let keeps_ascii = single.iter().copied().take(128).eq(('\0'..='\x7f').map(Some));
            self.tables.push((charset.to_owned(), Table { single, keeps_ascii, longer: HashMap::new() }));
        }
        Ok(&mut self.tables[position].1)
    }
}

impl Table {
    fn recode(
        &mut self,
        charset: &str,
        mut text: &[u8],
        out: &mut Vec<u8>,
        pages: &mut dyn Pages,
    ) -> Result<()> {
        while let Some((last, prefix)) =
            text.split_off(..character_length(charset, text).min(text.len())).and_then(<[u8]>::split_last)
        {
            let page = match self.longer.get(prefix) {
                _ if prefix.is_empty() => &self.single,
                Some(page) => page,
                None => self.longer.entry(prefix.to_vec()).or_insert(pages.page(charset, prefix)?),
            };
            put(page.get(usize::from(*last)).copied().flatten(), out);
        }
        Ok(())
    }
}

#[inline]
fn put(character: Option<char>, out: &mut Vec<u8>) {
    match character {
        Some(character) => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        None => out.push(NO_CHARACTER),
    }
}
