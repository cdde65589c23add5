//! What a simulated target holds, and what people do to it by hand.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use shipway_schema::{Digest, Json};

#[derive(Clone, Default)]
pub struct World {
    /// By the op that made it, or for a provider's, by the resource's ID.
    pub things: BTreeMap<String, Thing>,
    /// The copies of services, by their serial numbers.
    pub copies: BTreeMap<u64, Replica>,
    pub pieces: BTreeMap<(u8, u32), Vec<u8>>,
    /// The run that has the lock.
    pub holder: Option<u64>,
    /// The first secret that each op was given under each name. A real server would know no other.
    pub passwords: BTreeMap<String, Json>,
    /// Volumes that something else uses, so that they cannot be deleted.
    pub held: BTreeSet<String>,
    made: u64,
}

#[derive(Clone)]
pub struct Thing {
    pub spec: Digest,
    /// Tells it from an earlier one of the same name.
    pub serial: u64,
    pub holds_data: bool,
}

#[derive(Clone)]
pub struct Replica {
    pub service: String,
    pub has_volume: bool,
    pub condition: Condition,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Serving,
    Stopped,
    Paused,
    Crashing,
}

/// Something that a person does to the target.
#[derive(Debug, Clone, Copy)]
pub enum Deed {
    Set(Condition),
    Restart,
    ScaleToZero,
    Delete,
    Edit,
    HoldVolume,
}

pub fn deeds() -> impl Strategy<Value = Deed> {
    let conditions = [Condition::Stopped, Condition::Paused, Condition::Crashing].map(Deed::Set);
    let others = [Deed::Restart, Deed::ScaleToZero, Deed::Delete, Deed::Edit, Deed::HoldVolume];
    prop::sample::select([conditions.as_slice(), &others].concat())
}

impl World {
    pub fn next_serial(&mut self) -> u64 {
        self.made += 1;
        self.made
    }

    pub fn data(&self) -> BTreeMap<&String, u64> {
        self.things.iter().filter(|(_, thing)| thing.holds_data).map(|(name, thing)| (name, thing.serial)).collect()
    }

    pub fn copies_of<'a>(&'a self, service: &'a str) -> impl Iterator<Item = (u64, Condition)> + 'a {
        self.copies.iter().filter(move |(_, copy)| copy.service == service).map(|(at, copy)| (*at, copy.condition))
    }

    pub fn serves(&self, service: &str) -> bool {
        self.copies_of(service).any(|(_, condition)| condition == Condition::Serving)
    }

    pub fn start(&mut self, service: &str, has_volume: bool) {
        let is_rival =
            |copy: &Replica| copy.service == service && copy.has_volume && copy.condition != Condition::Stopped;
        assert!(!has_volume || !self.copies.values().any(is_rival), "two copies of {service} have its volume");
        let serial = self.next_serial();
        self.copies.insert(serial, Replica { service: service.to_owned(), has_volume, condition: Condition::Serving });
    }

    /// Does `deed` to one of the things that it fits, and gives that thing's name. It never deletes data.
    pub fn suffer(&mut self, deed: Deed, choice: usize) -> Option<String> {
        let fits = |name: &str, thing: &Thing| match deed {
            Deed::HoldVolume => name.contains("volumes."),
            Deed::Delete | Deed::Edit => !thing.holds_data && !name.contains("jobs."),
            _ => name.contains("services."),
        };
        let fitting: Vec<_> = self.things.iter().filter(|(name, thing)| fits(name, thing)).collect();
        let name = fitting.get(choice % fitting.len().max(1))?.0.clone();
        let copies = self.copies.values_mut().filter(|copy| copy.service == name);
        match deed {
            Deed::Set(condition) => copies.for_each(|copy| copy.condition = condition),
            Deed::Restart => copies.for_each(|copy| copy.condition = Condition::Serving),
            Deed::ScaleToZero => self.copies.retain(|_, copy| copy.service != name),
            Deed::Delete => self.remove(&name),
            Deed::Edit => self.things.get_mut(&name)?.spec = Digest::of("edited by hand"),
            Deed::HoldVolume => drop(self.held.insert(name.clone())),
        }
        Some(name)
    }

    pub fn remove(&mut self, name: &str) {
        self.things.remove(name);
        self.copies.retain(|_, copy| copy.service != name);
    }
}
