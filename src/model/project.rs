//! A project row: the cap on its documents' ACLs.

use std::ops::Deref;

use super::acl::Acl;
use super::row::Row;
use super::work::Work;

#[derive(Clone, Debug)]
pub struct Project {
    pub row: Row,
    pub work: Work,
}

impl Project {
    pub fn new(mut row: Row) -> Self {
        let work = Work::take_from(&mut row);
        Self { row, work }
    }

    pub fn into_row(mut self) -> Row {
        self.work.put_on(&mut self.row);
        self.row
    }

    pub fn acl(&self) -> Acl {
        Acl::stored_on(self)
    }
}

impl Deref for Project {
    type Target = Row;

    fn deref(&self) -> &Row {
        &self.row
    }
}
