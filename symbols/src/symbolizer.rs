//! Notes the addresses that joined records mention, and looks them up in the program's binaries.
//!
//! *Joined records* are a recording's samples, matched to the memory that they fell on, with the
//! modules, stacks and origins that they refer to. An *origin* is a source of memory, such as one
//! allocating call stack or all the variables of one module. An *instance* is one block or mapping
//! from an origin. Modules and origins are numbered in the order in which their records come.

use crate::frame::{GENERATED_MODULE, PYTHON_MODULE};
use crate::generated::GeneratedCode;
use crate::libraries::is_interpreter;
use crate::recorded_stacks::RecordedStacks;
use crate::source_text::SourceText;
use crate::typing::{CALLS_FOLLOWED, CallKey, TypeStore, follow_block};
use crate::watched::{Wants, WatchedModule};
use memprof_trace::joined::{
    CodeLocation, JoinedRecord, JoinedSample, ObjectKey, Origin, OriginKind, SampleSubject,
};
use memprof_trace::sample::{AddressEvidence, Module, Note, Source};
use memprof_trace::symbols::{ModuleSymbols, SourceFrame};
use memprof_trace::{ModuleId, OriginId, Pid, StackId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::time::SystemTime;

/// Finds the names that one recording needs. It must see every joined record, in order.
#[derive(Default)]
pub struct Symbolizer {
    /// The processes through which a file may be reached if it is not at its path.
    pub live_pids: Vec<Pid>,
    /// If this is given, all other modules have their names already.
    only: Option<Vec<Module>>,
    /// The executables and libraries, by id.
    modules: Vec<WatchedModule>,
    stacks: RecordedStacks,
    origin_count: u32,
    /// The origins that stand for a module's variables.
    module_of_origin: FxHashMap<OriginId, ModuleId>,
    /// The stacks whose blocks have yet to be followed.
    new_allocations: Vec<StackId>,
    saved_holdings: FxHashSet<u64>,
    generated: GeneratedCode,
    interpreted: BTreeMap<u64, Vec<SourceFrame>>,
    source_text: SourceText,
    types: TypeStore,
}

impl Symbolizer {
    /// Returns one for a program that was started no earlier than `start`.
    pub fn for_run_since(start: SystemTime) -> Symbolizer {
        let mut symbolizer = Symbolizer::default();
        symbolizer.generated.not_before = Some(start);
        symbolizer
    }

    /// Returns one for a run that is over. Other processes may have its pids by now, so their maps
    /// of generated code are not believed. With `only`, it names just those modules.
    pub fn for_past_run(only: Option<Vec<Module>>) -> Symbolizer {
        let mut symbolizer = Symbolizer {
            only,
            ..Symbolizer::default()
        };
        symbolizer.generated.is_ignored = true;
        symbolizer
    }

    /// Notes the addresses in the next record.
    pub fn observe(&mut self, record: &JoinedRecord) {
        match record {
            JoinedRecord::Module(module) => {
                let watched = WatchedModule::new(module, &self.live_pids);
                self.modules.push(watched);
            }
            JoinedRecord::Note(_, Note::Setup(setup)) => {
                // Such a program wrote its maps before the recording began.
                let is_older = setup.attached.is_some() || setup.source == Source::Import;
                self.generated.not_before.take_if(|_| is_older);
            }
            JoinedRecord::Process { pid, .. } => {
                self.live_pids.push(*pid);
                self.generated.add_process(*pid);
            }
            JoinedRecord::ProcessEnd(end) => {
                self.generated.end_process(end.process);
                if let Some(wants) = end.executable.and_then(|module| self.wants(module)) {
                    wants.untouched_statics.ask();
                }
            }
            JoinedRecord::Origin(origin) => self.add_origin(origin),
            JoinedRecord::Stack { caller, location } => self.add_stack(*caller, *location),
            JoinedRecord::InterpretedLine(key, line) => {
                self.interpreted.insert(*key, vec![(**line).clone()]);
            }
            JoinedRecord::Sample(sample) | JoinedRecord::Spin(sample) => self.add_sample(sample),
            JoinedRecord::LargeFrame {
                code: CodeLocation::Module(module, address),
                ..
            } => {
                if let Some(wants) = self.wants(*module) {
                    wants.large_frames.add(*address);
                }
            }
            JoinedRecord::Interval(interval) => {
                for object in interval.faults.iter().filter_map(|fault| fault.site.object) {
                    self.want_data(object);
                }
            }
            JoinedRecord::PageMove { object, .. }
            | JoinedRecord::Balancing {
                skipped_object: Some(object),
                ..
            } => self.want_data(*object),
            _ => {}
        }
    }

    /// Looks up everything that has been noted since the last call.
    pub fn resolve(&mut self) -> Vec<ModuleSymbols> {
        let mut parts = Vec::new();
        for module in &mut self.modules {
            parts.extend(module.resolve(&mut self.source_text, &mut self.types));
        }
        parts.extend(self.follow_new_blocks());
        // The types come first, so that a file that is cut short refers to none that it lacks.
        if let Some(first) = parts.first_mut() {
            first.types = self.types.take_new();
        }

        let mut interpreted = std::mem::take(&mut self.interpreted);
        if self.only.is_none() {
            // A script has no time of building, so its text is believed only while it runs.
            let is_running = !self.generated.is_ignored;
            for frame in interpreted.values_mut().flatten().filter(|_| is_running) {
                self.source_text.add_to(frame, SystemTime::now());
            }
            parts.extend(code_in_no_file(PYTHON_MODULE, interpreted));
        }
        parts.extend(code_in_no_file(GENERATED_MODULE, self.generated.resolve()));
        parts
    }

    /// Returns `None` for a module whose names are not asked for.
    fn wants(&mut self, module: ModuleId) -> Option<&mut Wants> {
        let watched = self.modules.get_mut(module.index())?;
        let is_wanted = self
            .only
            .as_ref()
            .is_none_or(|only| only.contains(&watched.module));
        is_wanted.then_some(&mut watched.wants)
    }

    fn add_stack(&mut self, caller: StackId, location: CodeLocation) {
        self.stacks.add(caller, location);
        match location {
            CodeLocation::Module(module, address) => {
                if let Some(wants) = self.wants(module) {
                    wants.code.add(address);
                }
            }
            CodeLocation::Generated(process, address) => self.generated.want(process, address),
            CodeLocation::Anonymous | CodeLocation::Truncated | CodeLocation::Interpreted(_) => {}
        }
    }

    fn add_origin(&mut self, origin: &Origin) {
        let id = OriginId(self.origin_count);
        self.origin_count += 1;
        match origin.kind {
            OriginKind::Module(module) => {
                self.module_of_origin.insert(id, module);
            }
            OriginKind::Heap | OriginKind::SharedAnonymous | OriginKind::SystemV => {
                self.new_allocations.push(origin.stack);
            }
            OriginKind::Anonymous => {
                self.new_allocations.push(origin.stack);
                // Python has mimalloc in it, but maps its memory for an allocator of its own.
                if let Some((module, _)) = self.innermost_code(origin.stack)
                    && !is_interpreter(self.modules[module.index()].module.file_name())
                    && let Some(wants) = self.wants(module)
                {
                    wants.own_allocator.ask();
                }
            }
            _ => {}
        }
    }

    fn innermost_code(&self, stack: StackId) -> Option<(ModuleId, u64)> {
        self.calls_of(stack).next()
    }

    /// Returns a stack's innermost calls, up to the first that is in no module.
    fn calls_of(&self, stack: StackId) -> impl Iterator<Item = (ModuleId, u64)> + Clone {
        let calls = self
            .stacks
            .locations(stack)
            .map_while(|location| match location {
                CodeLocation::Module(module, address) if module.index() < self.modules.len() => {
                    Some((module, address))
                }
                _ => None,
            });
        calls.take(CALLS_FOLLOWED)
    }

    fn add_sample(&mut self, sample: &JoinedSample) {
        let SampleSubject::Data {
            data,
            instance,
            holder,
            ..
        } = sample.subject
        else {
            return;
        };
        if let Some((module, address)) = self.innermost_code(sample.stack)
            && let Some(wants) = self.wants(module)
        {
            wants.count_sample();
            // The stack of an upcoming access does not start at the instruction that makes it.
            if data.evidence != AddressEvidence::Upcoming {
                wants.accesses.add(address);
            }
        }
        for instance in instance.into_iter().chain(holder) {
            // A module's instance starts at its load bias, so the difference is the address in the
            // file's own tables.
            self.want_data(ObjectKey {
                origin: instance.origin,
                module_offset: data.address.0.wrapping_sub(instance.start.0),
            });
        }
    }

    /// Does nothing unless the object is part of a module.
    fn want_data(&mut self, object: ObjectKey) {
        if let Some(&module) = self.module_of_origin.get(&object.origin)
            && let Some(wants) = self.wants(module)
        {
            wants.data.insert(object.module_offset);
        }
    }

    /// Finds the holders of the new origins' blocks, where any of their code has debug information.
    fn follow_new_blocks(&mut self) -> Vec<ModuleSymbols> {
        let mut stacks = std::mem::take(&mut self.new_allocations);
        let is_described = |(module, _): (ModuleId, u64)| {
            let tables = self.modules[module.index()].tables();
            tables.is_some_and(|tables| tables.has_debug_info())
        };
        stacks.retain(|&stack| self.calls_of(stack).any(is_described));

        let calls = stacks.iter().flat_map(|&stack| self.calls_of(stack));
        let involved: FxHashSet<ModuleId> = calls.map(|(module, _)| module).collect();
        for module in involved {
            if let Err(problem) = self.modules[module.index()].prepare() {
                log::debug!("blocks are followed only as far as a module without names: {problem}");
            }
        }

        let mut parts: BTreeMap<ModuleId, ModuleSymbols> = BTreeMap::new();
        for stack in stacks {
            let calls: Vec<(ModuleId, u64)> = self.calls_of(stack).collect();
            let in_source = calls.iter().map_while(|&(module, address)| {
                Some((self.modules[module.index()].tables()?.source()?, address))
            });
            let block = follow_block(in_source);

            let used = &calls[..block.calls_used];
            let key = used
                .iter()
                .fold(CallKey::default(), |key, &(module, address)| {
                    key.and_caller(&self.modules[module.index()].module, address)
                });
            if let Some(&(outermost, _)) = used.last()
                && self.saved_holdings.insert(key.0)
                && let Some(holding) = block.holding(&mut self.types)
            {
                let part = parts.entry(outermost).or_insert_with(|| ModuleSymbols {
                    module: self.modules[outermost.index()].module.clone(),
                    ..ModuleSymbols::default()
                });
                part.holdings.insert(key.0, holding);
            }
        }
        parts.into_values().collect()
    }
}

/// Such code is saved as if it were a module's, with keys in place of addresses.
fn code_in_no_file(name: &str, code: BTreeMap<u64, Vec<SourceFrame>>) -> Option<ModuleSymbols> {
    (!code.is_empty()).then(|| ModuleSymbols {
        module: Module {
            path: name.to_owned(),
            build_id: Vec::new(),
        },
        code,
        ..ModuleSymbols::default()
    })
}
