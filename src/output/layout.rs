//! Lays out lists so that long ones stay readable.

const LINE_WIDTH: usize = 100;
/// One long name or enum type must not push every other line off the screen.
const MOST_PADDING: usize = 40;

/// The width of a column of these cells.
pub fn width(cells: impl Iterator<Item = impl AsRef<str>>) -> usize {
    cells.map(|cell| cell.as_ref().chars().count()).max().unwrap_or(0).min(MOST_PADDING)
}

/// The items indented below their title; nothing if there are none.
pub fn section(title: &str, items: &[String]) -> Vec<String> {
    let indented = items.iter().flat_map(|item| item.lines()).map(|line| format!("  {line}"));
    (!items.is_empty()).then(|| title.to_owned()).into_iter().chain(indented).collect()
}

/// The names after their title, as many to a line as fit.
pub fn wrapped(title: &str, names: &[impl AsRef<str>]) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), title.to_owned());
    for (position, name) in names.iter().enumerate() {
        let word = format!(" {}{}", name.as_ref(), if position + 1 < names.len() { "," } else { "" });
        if line.chars().count() + word.chars().count() > LINE_WIDTH {
            lines.push(std::mem::replace(&mut line, " ".to_owned()));
        }
        line += &word;
    }
    lines.push(line);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_wrapped_and_loses_no_name() {
        let names: Vec<String> = (0..500).map(|number| format!("table_{number}")).collect();
        let lines = wrapped("Left out:", &names);
        assert!(lines.len() < 70 && lines.iter().all(|line| line.len() <= LINE_WIDTH));
        assert_eq!(lines.join("\n").replace("\n ", ""), format!("Left out: {}", names.join(", ")));
    }
}
