//! The text after `run`: words and redirections, as a shell reads them.
//!
//! No shell stands between the debugger and the program. One is asked only to expand the words that need
//! it, such as `*.txt` or `$(date)`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use scry_debugger_core::{LaunchConfig, Redirect};

use crate::commands::shell_command;
use crate::error::Result;

const OPERATORS: [&str; 7] = ["&>>", "&>", ">>", ">&", "<&", ">", "<"];

/// Sets the arguments and redirections of `launch` from `text`.
pub(crate) fn apply(text: &str, launch: &mut LaunchConfig) -> Result<()> {
    let (mut arguments, mut redirects) = (Vec::new(), Vec::new());
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let after_digits = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let Some(operator) = OPERATORS.into_iter().find(|operator| after_digits.starts_with(operator)) else {
            let word = take_word(&mut rest)?;
            arguments.extend(expand(word, launch)?);
            continue;
        };
        let descriptor =
            rest[..rest.len() - after_digits.len()].parse().unwrap_or(i32::from(!operator.starts_with('<')));
        rest = after_digits[operator.len()..].trim_start();
        let Ok([target]) = <[OsString; 1]>::try_from(expand(take_word(&mut rest)?, launch)?) else {
            bail!("\"{operator}\" must be followed by one file name.");
        };
        let other_descriptor = target.to_str().and_then(|text| text.parse().ok());
        let both = Redirect::Duplicate(2, 1);
        match (operator, other_descriptor) {
            (">&" | "<&", Some(other)) => redirects.push(Redirect::Duplicate(descriptor, other)),
            (">&" | "<&", _) if target == "-" => bail!("A descriptor cannot be closed. Use /dev/null."),
            (">&" | "<&", _) if descriptor != 1 => bail!("\"{operator}\" must be followed by a descriptor."),
            ("&>" | ">&", _) => redirects.extend([Redirect::Write(1, target.into()), both]),
            ("&>>", _) => redirects.extend([Redirect::Append(1, target.into()), both]),
            (">>", _) => redirects.push(Redirect::Append(descriptor, target.into())),
            (">", _) => redirects.push(Redirect::Write(descriptor, target.into())),
            _ => redirects.push(Redirect::Read(descriptor, target.into())),
        }
    }
    (launch.arguments, launch.redirects) = (arguments, redirects);
    Ok(())
}

/// Takes one word from `rest`, with its quotes still on.
fn take_word<'a>(rest: &mut &'a str) -> Result<&'a str> {
    let mut closers = Vec::new();
    let mut characters = rest.char_indices();
    let mut end = rest.len();
    while let Some((index, character)) = characters.next() {
        match (character, closers.last()) {
            (_, Some(&closer)) if closer == character => drop(closers.pop()),
            (_, Some('\'')) => {}
            ('\\', _) => drop(characters.next()),
            ('(', _) if rest[..index].ends_with('$') || closers.last() == Some(&')') => closers.push(')'),
            ('`', _) => closers.push('`'),
            (_, Some('"')) => {}
            ('"' | '\'', _) => closers.push(character),
            ('|' | ';' | '(' | ')', None) => {
                bail!("A program's arguments cannot hold an unquoted \"{character}\".")
            }
            ('&', None) if !rest[index..].starts_with("&>") => {
                bail!("A program's arguments cannot hold an unquoted \"&\".")
            }
            (' ' | '\t' | '\n' | '<' | '>' | '&', None) => {
                end = index;
                break;
            }
            _ => {}
        }
    }
    if let Some(closer) = closers.last() {
        bail!("The program's arguments lack a closing {closer}.");
    }
    let word = &rest[..end];
    *rest = rest[end..].trim_start();
    Ok(word)
}

fn expand(word: &str, launch: &LaunchConfig) -> Result<Vec<OsString>> {
    if !word.contains(['$', '`', '*', '?', '[', '{', '~', '#'])
        && let Some(words) = shlex::split(word)
    {
        return Ok(words.into_iter().map(OsString::from).collect());
    }
    // The dash keeps a word that expands to nothing from being printed as an empty one.
    let mut shell = shell_command(&format!("printf '%s\\0' - {word}"));
    if launch.clear_environment {
        shell.env_clear();
    }
    for (name, value) in &launch.environment {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    if let Some(directory) = &launch.directory {
        shell.current_dir(directory);
    }
    let output = shell.stderr(Stdio::piped()).output()?;
    let Some(words) = output.stdout.strip_suffix(b"\0").filter(|_| output.status.success()) else {
        bail!("The shell could not expand {word}: {}", String::from_utf8_lossy(&output.stderr).trim_end());
    };
    Ok(words.split(|&byte| byte == 0).skip(1).map(|word| OsStr::from_bytes(word).to_owned()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<LaunchConfig> {
        let mut launch =
            LaunchConfig { environment: vec![("V".into(), Some("x y".into()))], ..Default::default() };
        apply(text, &mut launch).map(|()| launch)
    }

    #[test]
    fn quotes_protect_spaces_and_operators() {
        let launch = parse(r#"a 'b > c' "d e"f g\ h '' 12"#).unwrap();
        assert_eq!(launch.arguments, ["a", "b > c", "d ef", "g h", "", "12"]);
        assert_eq!(launch.redirects, []);
    }

    #[test]
    fn redirections_apply_in_order() {
        let launch = parse("<in x>>'o ut' 2>&1 y").unwrap();
        assert_eq!(launch.arguments, ["x", "y"]);
        let expected =
            [Redirect::Read(0, "in".into()), Redirect::Append(1, "o ut".into()), Redirect::Duplicate(2, 1)];
        assert_eq!(launch.redirects, expected);
    }

    #[test]
    fn the_shell_expands_in_the_programs_environment() {
        assert_eq!(parse(r#""$V" $(echo 1 | tr 1 2) '$V' $UNSET_"#).unwrap().arguments, ["x y", "2", "$V"]);
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(parse("'a").unwrap_err().to_string(), "The program's arguments lack a closing '.");
        assert_eq!(parse("a >").unwrap_err().to_string(), "\">\" must be followed by one file name.");
        assert!(parse("a | b").is_err());
    }
}
