//! Fills a limited amount of DRAM with the objects that matter most for each byte.
//!
//! An object's *footprint* is its resident size in each equal period of the run.

use super::cold_range::{BlockRange, UseBySlice};
use super::footprints::{add_footprint, mean_bytes, remove_footprint, scaled, share_that_fits};
use memprof_plan::Percentages;
use memprof_profile::{Footprint, ObjectIndex};

/// Objects make way for a larger one only if together they are worth less than this share of it.
const CLEARLY_LESS: f64 = 0.5;

/// An object that does not fit is cut in two if this share of it does.
const WORTH_CUTTING: f64 = 0.1;

/// What a movable object asks of DRAM, or one of the two parts that it has been cut into.
#[derive(Clone)]
pub struct Claim {
    /// The object in question.
    pub object: ObjectIndex,
    /// This is where the part lies, if it is the one that leaves DRAM first.
    pub cold_part: Option<Percentages>,
    /// Its size over time.
    pub footprint: Footprint,
    /// Its share of the program's accesses.
    pub access_share: f64,
    /// How much it matters for each byte.
    pub priority: f64,
    /// How it is used, if it is a whole object that could be cut.
    pub slices: Option<Box<UseBySlice>>,
}

/// DRAM while it is being filled.
pub struct Dram {
    capacity: u64,
    /// What is in it.
    pub used: Footprint,
    /// The positions of the claims that are in it, in order.
    pub kept: Vec<usize>,
}

impl Dram {
    /// Offers it each claim in turn, with `fixed` in it from the start. A claim that it has to cut
    /// keeps its position, and the part that is left over is added to the list.
    pub fn filled(capacity: u64, fixed: Footprint, claims: &mut Vec<Claim>) -> Dram {
        let mut dram = Dram {
            capacity,
            used: fixed,
            kept: Vec::new(),
        };
        for position in 0..claims.len() {
            dram.offer(claims, position);
            let claim = &claims[position];
            let fitting = share_that_fits(&claim.footprint, &dram.used, capacity);
            if dram.kept.last() != Some(&position)
                && fitting >= WORTH_CUTTING
                && let Some(slices) = &claim.slices
            {
                let [front, rest] = claim.divide(slices.beyond(fitting));
                claims[position] = front;
                claims.push(rest);
                dram.offer(claims, position);
            }
        }
        dram
    }

    /// Takes the next claim if it fits, or if it is worth more than those that would have to make
    /// way.
    fn offer(&mut self, claims: &[Claim], position: usize) {
        let claim = &claims[position];
        let mut used = self.used;
        let mut staying = self.kept.len();
        let mut lost_worth = 0.0;
        while share_that_fits(&claim.footprint, &used, self.capacity) < 1.0 {
            let Some(last) = staying.checked_sub(1) else {
                return;
            };
            let displaced = &claims[self.kept[last]];
            lost_worth += displaced.worth();
            if lost_worth >= CLEARLY_LESS * claim.worth() {
                return;
            }
            remove_footprint(&mut used, &displaced.footprint);
            staying = last;
        }

        self.used = used;
        add_footprint(&mut self.used, &claim.footprint);
        for displaced in self.kept.split_off(staying) {
            if share_that_fits(&claims[displaced].footprint, &self.used, self.capacity) == 1.0 {
                add_footprint(&mut self.used, &claims[displaced].footprint);
                self.kept.push(displaced);
            }
        }
        self.kept.push(position);
    }
}

impl Claim {
    fn worth(&self) -> f64 {
        self.priority * mean_bytes(&self.footprint)
    }

    /// Returns the rest, and then the range.
    pub fn divide(&self, range: BlockRange) -> [Claim; 2] {
        let part = |cold_part, byte_share: f64, access_share: f64| Claim {
            object: self.object,
            cold_part,
            slices: None,
            footprint: scaled(&self.footprint, byte_share),
            access_share: self.access_share * access_share,
            priority: self.priority * access_share / byte_share.max(f64::MIN_POSITIVE),
        };
        [
            part(None, 1.0 - range.byte_share(), 1.0 - range.access_share),
            part(Some(range.part), range.byte_share(), range.access_share),
        ]
    }
}
