//! The list in `QScryRedirects`, by which Scry's client gives its server any redirection that a shell has.

use scry_target_api::Redirect;

use super::{Fields, Malformed, encode_text, parse_hex, parse_hex_path};

/// `r,FD,PATH;` to read, `w` to write, `a` to append, and `d,FD,OTHER;` to duplicate.
pub fn encode_redirects(redirects: &[Redirect]) -> String {
    let entry = |redirect: &Redirect| match redirect {
        Redirect::Read(fd, path) => format!("r,{fd:x},{};", encode_text(path)),
        Redirect::Write(fd, path) => format!("w,{fd:x},{};", encode_text(path)),
        Redirect::Append(fd, path) => format!("a,{fd:x},{};", encode_text(path)),
        Redirect::Duplicate(fd, other) => format!("d,{fd:x},{other:x};"),
    };
    redirects.iter().map(entry).collect()
}

/// Reads what [`encode_redirects`] gives.
pub fn parse_redirects(text: &[u8]) -> Result<Vec<Redirect>, Malformed> {
    let redirect = |entry| {
        let mut fields = Fields::new(entry);
        let (kind, fd) = (fields.until(b','), fields.hex(b',')?);
        Ok(match kind {
            b"r" => Redirect::Read(fd, parse_hex_path(fields.rest())?),
            b"w" => Redirect::Write(fd, parse_hex_path(fields.rest())?),
            b"a" => Redirect::Append(fd, parse_hex_path(fields.rest())?),
            b"d" => Redirect::Duplicate(fd, parse_hex(fields.rest())?),
            _ => return Err(Malformed("a redirection")),
        })
    };
    text.split(|&byte| byte == b';').filter(|entry| !entry.is_empty()).map(redirect).collect()
}
