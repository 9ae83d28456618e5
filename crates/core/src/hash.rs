/// Sixteen hex digits that stand for the texts in a name. FNV-1a, because they must be the same in every release.
pub fn short_hash<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let mut bytes: Vec<u8> = texts.into_iter().flat_map(|text| text.bytes().chain([0])).collect();
    bytes.pop();
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", bytes.iter().fold(0xcbf2_9ce4_8422_2325, step))
}
