//! Reads the README and the pages under docs/: their transcripts, fenced blocks and links.

use super::Client;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The Markdown files of a checkout or an unpacked archive.
pub fn pages(root: &Path) -> Vec<PathBuf> {
    let files = [root, &root.join("docs")].map(|dir| fs::read_dir(dir).expect("a folder"));
    let paths = files.into_iter().flatten().map(|entry| entry.expect("an entry").path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The lines in blocks fenced as `tag`, or with `None` outside any block, with their numbers.
pub fn lines<'a>(page: &'a str, tag: Option<&str>) -> Vec<(usize, &'a str)> {
    let (mut block, mut lines) = (None, Vec::new());
    for (index, line) in page.lines().enumerate() {
        match line.trim().strip_prefix("```") {
            Some(opened) => block = block.is_none().then_some(opened),
            None if block == tag => lines.push((index + 1, line)),
            None => {}
        }
    }
    lines
}

/// Runs the `redis` blocks of a page, and gives the number of commands.
///
/// Each `> COMMAND` is followed by its reply as `Reply::text` renders it. `<name>` in a reply
/// stands for any word, which later commands can use. Single quotes group an argument, and a
/// comment starts at two spaces and `#`.
pub fn replay(name: &str, page: &str, client: &mut Client) -> usize {
    let mut lines = (lines(page, Some("redis")).into_iter())
        .map(|(number, line)| (number, line.split("  #").next().unwrap_or(line).trim()))
        .filter(|(_, line)| !line.is_empty());
    let (mut captured, mut count) = (HashMap::<&str, String>::new(), 0);
    while let Some((number, line)) = lines.next() {
        let place = format!("{name}:{number}: {line}");
        let command = line.strip_prefix("> ").unwrap_or_else(|| panic!("{place}: not a command"));
        let (_, expected) = lines.next().unwrap_or_else(|| panic!("{place}: no reply"));
        let args = arguments(command).map(|arg| captured.get(arg).map_or(arg, String::as_str));
        let reply = client.send(&crate::cmd!(args.collect::<Vec<_>>())).text();

        let mut actual: Vec<_> = reply.split_whitespace().collect();
        for (word, pattern) in actual.iter_mut().zip(expected.split_whitespace()) {
            if pattern.starts_with('<') && pattern.ends_with('>') {
                captured.insert(pattern, std::mem::replace(word, pattern).into());
            }
        }
        assert_eq!(actual, expected.split_whitespace().collect::<Vec<_>>(), "{place}: {reply}");
        count += 1;
    }
    count
}

fn arguments(command: &str) -> impl Iterator<Item = &str> {
    command.split('\'').enumerate().flat_map(|(index, part)| match index % 2 {
        0 => part.split_whitespace().collect(),
        _ => vec![part],
    })
}

/// The rules that the manual prints for an ACL user, without its password.
pub fn acl_rules(user: &str) -> String {
    let page = fs::read_to_string(crate::root().join("docs/operating.md")).expect("the page");
    let start = format!("ACL SETUSER {user} on >password ");
    page.lines().find_map(|line| line.strip_prefix(&start)).expect("a rule").into()
}

/// The relative links in [`pages`] whose file or heading does not exist.
pub fn broken_links(root: &Path) -> Vec<String> {
    let mut broken = Vec::new();
    for path in pages(root) {
        let page = fs::read_to_string(&path).expect("a page");
        for (number, line) in lines(&page, None) {
            let links = line.split("](").skip(1).filter_map(|rest| rest.split(')').next());
            for link in links.filter(|link| !link.contains("://") && !resolves(&path, link)) {
                broken.push(format!("{}:{number}: {link}", path.display()));
            }
        }
    }
    broken
}

fn resolves(from: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { from.into() } else { from.with_file_name("").join(file) };
    if anchor.is_empty() {
        return target.exists();
    }
    let page = fs::read_to_string(target).unwrap_or_default();
    lines(&page, None).iter().filter(|(_, line)| line.starts_with('#')).any(|(_, heading)| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
    })
}
