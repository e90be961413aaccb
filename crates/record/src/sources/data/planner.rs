//! Works out, once for each instruction, which access a sample there is blamed on.

use std::rc::Rc;

use ascribe_data::arch::{Listing, Plan, Processor};
use ascribe_native::{Memory, ModuleId};
use rustc_hash::FxHashMap;

use crate::process::ProcessSnapshot;

/// The code around a pc whose function is unknown or very long.
const WINDOW: u64 = 192;
const LARGEST_FUNCTION: u64 = 256 << 10;
const MAX_PLANS: usize = 50_000;
const MAX_LISTED_INSTRUCTIONS: usize = 300_000;

pub struct Planner {
    processor: Processor,
    /// By module and address in the process.
    functions: FxHashMap<(ModuleId, u64, u64), Rc<Listing>>,
    listed_instructions: usize,
    plans: FxHashMap<(ModuleId, u64, u64), Rc<Plan>>,
}

impl Planner {
    pub fn new() -> Self {
        Self {
            processor: Processor::of_this_machine(),
            functions: FxHashMap::default(),
            listed_instructions: 0,
            plans: FxHashMap::default(),
        }
    }

    fn plan_in_window(&self, code: &dyn Memory, pc: u64, bias: u64) -> Plan {
        let start = pc.saturating_sub(WINDOW);
        let listing = Listing::around(&code.up_to(start.wrapping_sub(bias), 2 * WINDOW as usize), start, pc);
        listing.map(|listing| listing.plan(pc, self.processor, &|_, _| Vec::new())).unwrap_or_default()
    }

    pub fn plan(&mut self, process: &ProcessSnapshot, pc: u64, time: u64) -> Rc<Plan> {
        let Some((module, bias)) = process.module_at(pc, time) else {
            // Generated code may be replaced at any time.
            return self.plan_in_window(&process.memory, pc, 0).into();
        };
        if let Some(known) = self.plans.get(&(module.id, *bias, pc)) {
            return known.clone();
        }
        if self.plans.len() >= MAX_PLANS || self.listed_instructions >= MAX_LISTED_INSTRUCTIONS {
            *self = Self::new();
        }
        let plan = match module.function_at(pc.wrapping_sub(*bias)).filter(|it| it.end - it.start <= LARGEST_FUNCTION) {
            Some(function) => {
                let listing = self.functions.entry((module.id, *bias, function.start)).or_insert_with(|| {
                    let code = module.up_to(function.start, (function.end - function.start) as usize);
                    let listing = Listing::sweep(&code, function.start.wrapping_add(*bias));
                    self.listed_instructions += listing.len();
                    listing.into()
                });
                listing.plan(pc, self.processor, &|address, len| module.up_to(address.wrapping_sub(*bias), len))
            }
            None => self.plan_in_window(&**module, pc, *bias),
        };
        self.plans.entry((module.id, *bias, pc)).or_insert(plan.into()).clone()
    }
}
