//! An inner node, decoded. Every descent passes through these, and they are about a hundredth of a tree, so each is
//! decoded when it is first reached and then kept with its tree.

use std::sync::OnceLock;

use ebbdb_disk::Result;
use ebbdb_pager::{PageFile, PagePointer};

use crate::entry::{Head, head};
use crate::node::{Child, Node, malformed};

#[derive(Debug)]
pub(crate) struct Branch {
    page: PagePointer,
    node: Node,
    /// Of each child's last key.
    heads: Box<[Head]>,
    pub children: Box<[Child]>,
    /// The children, decoded in their turn. It is empty if they are leaves.
    pub branches: Box<[LazyBranch]>,
}

#[derive(Debug, Default)]
pub(crate) struct LazyBranch(OnceLock<Box<Branch>>);

impl LazyBranch {
    /// The node at `page`, which lies `height` levels above the leaves.
    #[inline]
    pub fn get(&self, file: &PageFile, page: PagePointer, height: u8) -> Result<&Branch> {
        match self.0.get() {
            Some(branch) => Ok(branch),
            None => self.load(file, page, height),
        }
    }

    #[cold]
    fn load(&self, file: &PageFile, page: PagePointer, height: u8) -> Result<&Branch> {
        let branch = Branch::decode(file.page(page)?, page, height).ok_or_else(|| malformed(file, page))?;
        Ok(self.0.get_or_init(|| branch.into()))
    }
}

impl Branch {
    fn decode(bytes: &[u8], page: PagePointer, height: u8) -> Option<Self> {
        let (node, mut key) = (Node::parse(bytes)?, Vec::new());
        let head_of = |index| {
            key.clear();
            node.keys.push_string(bytes, index, &mut key).map(|()| head(&key))
        };
        Some(Self {
            page,
            node,
            heads: (0..node.count).map(head_of).collect::<Option<_>>()?,
            children: (0..node.count).map(|index| node.child(bytes, index)).collect::<Option<_>>()?,
            branches: Vec::from_fn(if height > 1 { node.count } else { 0 }, |_| LazyBranch::default()).into(),
        })
    }

    /// The first child whose last key is not less than `key`, or else the last child. `head` is the key's.
    #[inline]
    pub fn child_for_key(&self, file: &PageFile, key: &[u8], head: Head) -> Result<usize> {
        let mut below = self.heads.partition_point(|&last| last < head);
        if self.heads.get(below) == Some(&head) {
            let exact = self.node.keys.count_below(file.page(self.page)?, self.node.count, key);
            below = exact.ok_or_else(|| malformed(file, self.page))?;
        }
        Ok(below.min(self.node.count - 1))
    }

    /// The child that holds entry `rank`.
    pub fn child_for_rank(&self, rank: u64) -> usize {
        self.children.partition_point(|child| child.first.entries <= rank).saturating_sub(1)
    }
}
