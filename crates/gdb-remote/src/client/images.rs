//! The list of libraries that a stub keeps where the program's memory has none, as on Windows.

use scry_target_api::{Error, Image, LoadAddress, Pid, Placement, Result};

use super::Client;
use super::xml::{self, Element, elements};

const FEATURE: &str = "listing libraries";

impl Client {
    pub(super) fn list_images(&mut self, pid: Pid) -> Result<Vec<Image>> {
        if self.features.is_debugserver {
            return self.loaded_images();
        }
        // A stub that knows the dynamic loader's list has a program whose memory holds it.
        if !self.offers_object("libraries") || self.offers_object("libraries-svr4") {
            return Err(Error::Unsupported(FEATURE));
        }
        self.select_process(pid)?;
        Ok(images(&elements(&self.read_object("libraries", "", FEATURE)?)?))
    }
}

/// Each library is followed by its segments or its sections. One with neither is not in memory.
fn images(elements: &[Element]) -> Vec<Image> {
    let image = |pair: &[Element]| {
        let path = pair[0].get("name").filter(|_| pair[0].name == "library")?.into();
        let placement = Placement::FirstSegment(LoadAddress(xml::number(pair[1].get("address")?)?));
        Some(Image { path, placement, size: None, id: None, is_executable: false })
    };
    elements.windows(2).filter_map(image).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_placed_by_its_first_segment() {
        let list = br#"<library-list><library name="gone.so"></library>
            <library name="C:\a &amp; b.dll"><segment address="0x1000"/><segment address="0x5000"/></library>
            <library name="c.dll"><section address="8192"/></library></library-list>"#;
        let found = images(&elements(list).unwrap());
        let found: Vec<_> =
            found.iter().map(|it| (it.path.to_str().unwrap(), it.placement.address().0)).collect();
        assert_eq!(found, [(r"C:\a & b.dll", 0x1000), ("c.dll", 0x2000)]);
    }
}
