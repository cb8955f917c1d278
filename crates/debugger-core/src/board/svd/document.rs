//! The elements of an SVD file, each seen together with those that it is derived from.

use std::collections::HashMap;

use quick_xml::events::Event;
use quick_xml::{Reader, XmlVersion};

const DEEPEST_NESTING: usize = 64;
const LONGEST_DERIVATION: usize = 16;

#[derive(Default)]
struct Node {
    tag: String,
    text: String,
    derived_from: Option<String>,
    parent: Option<usize>,
    children: Vec<usize>,
    /// The index after its last descendant's.
    end: usize,
}

pub(super) struct Document {
    /// In the order of the file.
    nodes: Vec<Node>,
    /// The elements that have each name, in order.
    named: HashMap<String, Vec<usize>>,
}

/// An element, and then those that it inherits from.
#[derive(Clone)]
pub(super) struct Element<'a> {
    document: &'a Document,
    lineage: Vec<usize>,
}

impl Document {
    pub(super) fn parse(text: &str) -> Result<Document, String> {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        // Vendors write a bare `&` in descriptions.
        reader.config_mut().allow_dangling_amp = true;
        let nodes = read_nodes(&mut reader).map_err(|error| {
            let before = &text.as_bytes()[..text.len().min(reader.buffer_position() as usize)];
            format!("line {}: {error}", before.split(|&byte| byte == b'\n').count())
        })?;
        let mut named = HashMap::<_, Vec<_>>::new();
        for node in nodes.iter().filter(|node| node.tag == "name") {
            named.entry(node.text.trim().to_owned()).or_default().extend(node.parent);
        }
        named.values_mut().for_each(|elements| elements.sort_unstable());
        Ok(Document { nodes, named })
    }

    pub(super) fn device(&self) -> Option<Element<'_>> {
        self.nodes
            .first()
            .filter(|root| root.tag == "device")
            .map(|_| Element { document: self, lineage: vec![0] })
    }

    fn children(&self, node: usize, tag: &str) -> impl Iterator<Item = usize> {
        self.nodes[node].children.iter().copied().filter(move |&child| self.nodes[child].tag == tag)
    }

    fn text(&self, node: usize, tag: &str) -> Option<&str> {
        self.children(node, tag).next().map(|child| self.nodes[child].text.trim())
    }

    fn ancestors(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.nodes[node].parent, |&node| self.nodes[node].parent)
    }

    /// The nearest element of the same kind as `node` whose dotted path ends in `path`.
    fn find_base(&self, node: usize, path: &str) -> Option<usize> {
        let candidates = self.named.get(path.rsplit('.').next()?)?;
        let fits = |&other: &usize| {
            let mut outer_names = self.ancestors(other).filter_map(|outer| self.text(outer, "name"));
            other != node
                && self.nodes[other].tag == self.nodes[node].tag
                && path.rsplit('.').skip(1).all(|wanted| outer_names.any(|name| name == wanted))
        };
        self.ancestors(node).find_map(|scope| {
            let inside = candidates[candidates.partition_point(|&other| other < scope)..].iter().copied();
            inside.take_while(|&other| other < self.nodes[scope].end).find(fits)
        })
    }

    fn element(&self, mut node: usize) -> Result<Element<'_>, String> {
        let mut lineage = vec![node];
        while let Some(path) = &self.nodes[node].derived_from {
            let subject = self.text(lineage[0], "name").unwrap_or(&self.nodes[node].tag);
            if lineage.len() > LONGEST_DERIVATION {
                return Err(format!(
                    "{subject} is derived from itself, or through over {LONGEST_DERIVATION} others"
                ));
            }
            node = self
                .find_base(node, path)
                .ok_or(format!("{subject} is derived from {path}, which is not there"))?;
            lineage.push(node);
        }
        Ok(Element { document: self, lineage })
    }
}

fn read_nodes(reader: &mut Reader<&[u8]>) -> Result<Vec<Node>, Box<dyn std::error::Error>> {
    let (mut nodes, mut open) = (Vec::<Node>::new(), Vec::<usize>::new());
    loop {
        let text = match reader.read_event()? {
            Event::Start(_) if open.len() >= DEEPEST_NESTING => {
                return Err(format!("elements are nested over {DEEPEST_NESTING} deep").into());
            }
            Event::Start(tag) => {
                let base = tag.try_get_attribute("derivedFrom")?;
                let base = base.map(|base| base.normalized_value(XmlVersion::Implicit1_0)).transpose()?;
                let (index, parent) = (nodes.len(), open.last().copied());
                parent.into_iter().for_each(|parent| nodes[parent].children.push(index));
                let (tag, derived_from) =
                    (tag.local_name().into_inner().into(), base.map(|base| base.trim().into()));
                nodes.push(Node { tag, derived_from, parent, ..Node::default() });
                open.push(index);
                continue;
            }
            Event::End(_) => {
                let end = nodes.len();
                open.pop().into_iter().for_each(|index| nodes[index].end = end);
                continue;
            }
            Event::Text(text) => text.xml10_content().into_owned(),
            Event::CData(text) => text.xml10_content().into_owned(),
            Event::GeneralRef(name) => {
                let spelled = format!("&{};", name.xml10_content());
                quick_xml::escape::unescape(&spelled).map_or(spelled.clone(), Into::into)
            }
            Event::Eof if open.is_empty() => return Ok(nodes),
            Event::Eof => return Err("the file ends in the middle of an element".into()),
            _ => continue,
        };
        if let Some(node) =
            open.last().map(|&index| &mut nodes[index]).filter(|node| node.children.is_empty())
        {
            node.text.push_str(&text);
        }
    }
}

impl<'a> Element<'a> {
    pub(super) fn tag(&self) -> &'a str {
        &self.document.nodes[self.lineage[0]].tag
    }

    pub(super) fn text(&self, tag: &str) -> Option<&'a str> {
        self.lineage.iter().find_map(|&node| self.document.text(node, tag))
    }

    /// Each of the elements that it is made of by itself, the most derived first.
    pub(super) fn generations(&self) -> impl Iterator<Item = Element<'a>> {
        self.lineage.iter().map(|&node| Element { document: self.document, lineage: vec![node] })
    }

    pub(super) fn name(&self) -> Result<&'a str, String> {
        self.text("name")
            .filter(|name| !name.is_empty())
            .ok_or_else(|| format!("a {} has no name", self.tag()))
    }

    pub(super) fn description(&self) -> String {
        self.text("description").unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub(super) fn number(&self, tag: &str) -> Result<Option<u64>, String> {
        let failed = |text| {
            format!("the {tag} of {} is not a number: {text}", self.text("name").unwrap_or(self.tag()))
        };
        self.text(tag).map(|text| parse_number(text).ok_or_else(|| failed(text))).transpose()
    }

    pub(super) fn required(&self, tag: &str) -> Result<u64, String> {
        self.number(tag)?.ok_or_else(|| format!("{} has no {tag}", self.text("name").unwrap_or(self.tag())))
    }

    /// Its children with one of these tags, which may be wrapped in a `list`. Those that it inherits
    /// come after its own, unless it has one of the same name.
    pub(super) fn members(&self, list: &str, tags: &[&str]) -> Result<Vec<Element<'a>>, String> {
        let (document, mut members) = (self.document, Vec::<Element<'a>>::new());
        for &node in &self.lineage {
            let own: Vec<_> = members.iter().map(|member| member.text("name")).collect();
            let holders = [node].into_iter().chain(document.children(node, list));
            for &child in holders.flat_map(|holder| &document.nodes[holder].children) {
                if tags.contains(&document.nodes[child].tag.as_str())
                    && !own.contains(&document.text(child, "name"))
                {
                    members.push(document.element(child)?);
                }
            }
        }
        Ok(members)
    }
}

pub(super) fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim().trim_start_matches('+').to_ascii_lowercase();
    match (text.strip_prefix("0x"), text.strip_prefix('#').or(text.strip_prefix("0b"))) {
        (Some(digits), _) => u64::from_str_radix(digits, 16).ok(),
        (_, Some(digits)) => u64::from_str_radix(digits, 2).ok(),
        _ => text.parse().ok(),
    }
}
