//! A whole document, as a list of nodes in document order. An element is followed by its attributes, then by all that
//! it holds.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use flumen_model::ContentRef;
use flumen_processor::{Context, DataSize, Error};

use super::events::{self, Event, namespace};
use super::{DECLARATION, is_declaration, write_attribute, write_escaped};

/// A tree takes several times the size of its text.
const DOCUMENT_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Root,
    Element,
    Attribute,
    Namespace,
    Text,
    Comment,
    Instruction,
}

struct Node {
    kind: Kind,
    name: Range<u32>,
    value: Range<u32>,
    /// A position in `namespaces`.
    namespace: u32,
    parent: u32,
    /// The first node after all that it holds.
    end: u32,
}

#[derive(Default)]
pub struct Tree {
    nodes: Vec<Node>,
    texts: String,
    namespaces: indexmap::IndexSet<String>,
}

impl Tree {
    /// Replaces the tree, keeping its buffers.
    pub fn read(&mut self, content: ContentRef<'_>, allow_doctype: bool, cx: &Context) -> Result<(), Error> {
        if content.len() > DOCUMENT_BYTES {
            let (size, limit) = (DataSize(content.len()), DataSize(DOCUMENT_BYTES));
            return Err(Error::failed(format!(
                "the content is {size}, and XPath reads at most {limit}; use SplitXml first"
            )));
        }
        self.nodes.clear();
        self.texts.clear();
        self.namespaces.clear();
        self.namespaces.insert(String::new());
        let mut parent = self.push(Kind::Root, "", "", "", 0);
        events::read(content, allow_doctype, cx, |event| {
            match event {
                Event::Start { name, attributes, scope } => {
                    parent = self.push(Kind::Element, name, "", namespace(name, scope).unwrap_or_default(), parent);
                    for (name, value) in attributes {
                        let kind = if is_declaration(name) { Kind::Namespace } else { Kind::Attribute };
                        let uri = namespace(name, scope).filter(|_| name.contains(':')).unwrap_or_default();
                        self.push(kind, name, value, uri, parent);
                    }
                }
                Event::End(_) => {
                    self.nodes[parent as usize].end = self.nodes.len() as u32;
                    parent = self.nodes[parent as usize].parent;
                }
                Event::Text(text) => match self.nodes.last_mut() {
                    Some(last) if last.kind == Kind::Text && last.parent == parent => {
                        self.texts.push_str(text);
                        last.value.end = self.texts.len() as u32;
                    }
                    _ if text.is_empty() => {}
                    _ => _ = self.push(Kind::Text, "", text, "", parent),
                },
                Event::Comment(text) => _ = self.push(Kind::Comment, "", text, "", parent),
                Event::Instruction { target, data } => _ = self.push(Kind::Instruction, target, data, "", parent),
            }
            Ok(())
        })?;
        self.nodes[0].end = self.nodes.len() as u32;
        Ok(())
    }

    fn push(&mut self, kind: Kind, name: &str, value: &str, uri: &str, parent: u32) -> u32 {
        let [name, value] = [name, value].map(|text| {
            self.texts.push_str(text);
            (self.texts.len() - text.len()) as u32..self.texts.len() as u32
        });
        let known = if uri.is_empty() { Some(0) } else { self.namespaces.get_index_of(uri) };
        let namespace = known.unwrap_or_else(|| self.namespaces.insert_full(uri.to_owned()).0) as u32;
        let node = self.nodes.len() as u32;
        self.nodes.push(Node { kind, name, value, namespace, parent, end: node + 1 });
        node
    }

    fn text(&self, range: &Range<u32>) -> &str {
        &self.texts[range.start as usize..range.end as usize]
    }

    pub fn kind(&self, node: u32) -> Kind {
        self.nodes[node as usize].kind
    }

    /// Whether the node belongs to its element without being a child of it.
    pub fn is_attached(&self, node: u32) -> bool {
        matches!(self.kind(node), Kind::Attribute | Kind::Namespace)
    }

    pub fn name(&self, node: u32) -> &str {
        self.text(&self.nodes[node as usize].name)
    }

    pub fn local_name(&self, node: u32) -> &str {
        self.name(node).split_once(':').map_or(self.name(node), |(_, local)| local)
    }

    pub fn namespace(&self, node: u32) -> &str {
        &self.namespaces[self.nodes[node as usize].namespace as usize]
    }

    pub fn parent(&self, node: u32) -> Option<u32> {
        (node > 0).then(|| self.nodes[node as usize].parent)
    }

    pub fn end(&self, node: u32) -> u32 {
        self.nodes[node as usize].end
    }

    /// The node's attributes, then its children.
    pub fn members(&self, node: u32) -> impl Iterator<Item = u32> {
        let inside = move |next: u32| (next < self.end(node)).then_some(next);
        std::iter::successors(inside(node + 1), move |&member| inside(self.end(member)))
    }

    /// All the text in the node.
    pub fn value(&self, node: u32) -> Cow<'_, str> {
        let own = |node: u32| self.text(&self.nodes[node as usize].value);
        if !matches!(self.kind(node), Kind::Root | Kind::Element) {
            return own(node).into();
        }
        let mut parts = (node..self.end(node)).filter(|&inner| self.kind(inner) == Kind::Text).map(own);
        let first = Cow::from(parts.next().unwrap_or_default());
        parts.fold(first, |text, part| text + part)
    }

    /// Appends an element or the root as a document of its own, and any other node as its text.
    pub fn write(&self, node: u32, out: &mut Vec<u8>) {
        if !matches!(self.kind(node), Kind::Root | Kind::Element) {
            return out.extend_from_slice(self.value(node).as_bytes());
        }
        out.extend_from_slice(DECLARATION);
        let put =
            |texts: &[&str], out: &mut Vec<u8>| texts.iter().for_each(|text| out.extend_from_slice(text.as_bytes()));
        let attached = |element: u32| self.members(element).take_while(|&member| self.is_attached(member));
        let mut open: Vec<u32> = Vec::new();
        for inner in node..self.end(node) {
            match self.kind(inner) {
                Kind::Element => {
                    put(&["<", self.name(inner)], out);
                    attached(inner).for_each(|member| write_attribute(self.name(member), &self.value(member), out));
                    if inner == node {
                        self.inherited_namespaces(node)
                            .for_each(|(name, from)| write_attribute(name, &self.value(from), out));
                    }
                    let is_empty = self.members(inner).all(|member| self.is_attached(member));
                    put(&[if is_empty { "/>" } else { ">" }], out);
                    open.extend((!is_empty).then_some(inner));
                }
                Kind::Text => write_escaped(&self.value(inner), false, out),
                Kind::Comment => put(&["<!--", &self.value(inner), "-->"], out),
                Kind::Instruction => put(&["<?", self.name(inner), " ", &self.value(inner), "?>"], out),
                Kind::Root | Kind::Attribute | Kind::Namespace => {}
            }
            while let Some(element) = open.pop_if(|element| self.end(*element) == inner + 1) {
                put(&["</", self.name(element), ">"], out);
            }
        }
    }

    /// The declarations of the elements around a node that are in force in it.
    fn inherited_namespaces(&self, node: u32) -> impl Iterator<Item = (&str, u32)> {
        let mut nearest = BTreeMap::new();
        for element in std::iter::successors(Some(node), |&inner| self.parent(inner)) {
            let attached = self.members(element).take_while(|&member| self.is_attached(member));
            for declaration in attached.filter(|&member| self.kind(member) == Kind::Namespace) {
                nearest.entry(self.name(declaration)).or_insert(declaration);
            }
        }
        nearest.into_iter().filter(move |(_, declaration)| self.parent(*declaration) != Some(node))
    }
}
