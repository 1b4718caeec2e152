//! Chooses which of an object's holders it is called by.
//!
//! A member or a static says more than a local variable. But the member of a *container* says
//! nothing: of `Buffer<float> scores`, the name to give is `scores`, and not `Buffer::data`.

use crate::model::Object;
use memprof_symbols::{FrameId, StackTable};
use memprof_trace::types::{Holder, PathStep, VariablePath};
use rustc_hash::{FxHashMap, FxHashSet};

/// An object's holders, with the frames that they count in.
struct HeldObject<'a> {
    holders: &'a [Holder],
    frames: Vec<FrameId>,
    frames_dropped: u32,
}

impl<'a> HeldObject<'a> {
    fn of(object: &'a Object, stacks: &StackTable) -> Option<HeldObject<'a>> {
        let declared = object.declared.as_ref()?;
        let holders = &declared.holding.as_ref()?.holders;
        let outermost = holders
            .iter()
            .map(|holder| holder.frame.max(holder.variable_frame))
            .max()?;
        Some(HeldObject {
            holders,
            frames: stacks
                .frame_ids(object.stack)
                .take(outermost as usize + 1)
                .collect(),
            frames_dropped: declared.frames_dropped,
        })
    }

    fn frame(&self, number: u32) -> Option<FrameId> {
        let position = number.checked_sub(self.frames_dropped)?;
        self.frames.get(position as usize).copied()
    }

    /// Tells whether the frame with this number is `site` or one of its callers.
    fn is_at_or_outside(&self, number: u32, site: Option<FrameId>) -> bool {
        let site = self.frames.iter().position(|&frame| Some(frame) == site);
        site.is_some_and(|site| site as u32 + self.frames_dropped <= number)
    }
}

/// Returns the frames that put a block in a member or a static, and do not return it.
pub fn keeping_frames(objects: &[Object], stacks: &StackTable) -> FxHashSet<FrameId> {
    let mut keepers = FxHashSet::default();
    for held in objects
        .iter()
        .filter_map(|object| HeldObject::of(object, stacks))
    {
        for holder in held.holders {
            if holder.path.is_lasting() && !holder.is_returned {
                keepers.extend(held.frame(holder.frame));
            }
        }
    }
    keepers
}

/// Gives each object its variable, and moves its site out of the methods of its container.
pub fn name_holders(objects: &mut [Object], stacks: &StackTable) {
    let containers = Containers::among(objects);
    for object in objects {
        let Some(held) = HeldObject::of(object, stacks) else {
            continue;
        };
        let Some(name) = best_name(&held, object.site, &containers, stacks) else {
            continue;
        };
        let site = outside_methods(object, &name.containers, stacks);
        let variable = name.text.into();
        object.site = site.or(object.site);
        object.declared.get_or_insert_default().variable = Some(variable);
    }
}

fn best_name<'a>(
    held: &HeldObject<'a>,
    site: Option<FrameId>,
    containers: &Containers,
    stacks: &StackTable,
) -> Option<PathName<'a>> {
    // A wrapper may keep its own list of the blocks that it hands out.
    let is_owner =
        |holder: &&Holder| !holder.is_returned || held.is_at_or_outside(holder.frame, site);
    let owners = held.holders.iter().filter(is_owner);
    let mut names: Vec<_> = owners
        .map(|holder| (holder, containers.name(&holder.path)))
        .collect();
    names.retain(|(_, name)| !name.text.is_empty());

    let is_users_variable = |holder: &Holder| {
        let frame = held.frame(holder.variable_frame);
        held.is_at_or_outside(holder.variable_frame, site)
            && frame.is_some_and(|frame| !stacks.frame(frame).is_library())
    };
    let of_rank = |rank| names.iter().rposition(|(_, name)| name.rank == rank);
    let nearest_local = || {
        let mut locals = names.iter();
        locals.position(|(holder, name)| name.rank == NameRank::Local && is_users_variable(holder))
    };
    let best = of_rank(NameRank::Lasting)
        .or_else(nearest_local)
        .or_else(|| of_rank(NameRank::InsideContainer))?;
    Some(names.swap_remove(best).1)
}

/// Returns the first frame from the site on that is the user's and no method of `containers`.
fn outside_methods(object: &Object, containers: &[&str], stacks: &StackTable) -> Option<FrameId> {
    if containers.is_empty() {
        return None;
    }
    let frames = stacks.frame_ids(object.stack);
    let mut from_site = frames.skip_while(|&frame| Some(frame) != object.site);
    from_site.find(|&id| {
        let frame = stacks.frame(id);
        let function = frame.function();
        // A method of a Rust trait is written `<app::Buffer as Clone>::clone`.
        let scopes = function.rsplit_once("::").map_or("", |(scopes, _)| scopes);
        let mut words = scopes.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        frame.is_the_users() && !words.any(|word| containers.contains(&word))
    })
}

/// How much a name says.
#[derive(Clone, Copy, PartialEq)]
enum NameRank {
    /// It is that of a static, or of a member.
    Lasting,
    Local,
    /// It is that of a container's member, for want of a name for the container.
    InsideContainer,
}

struct PathName<'a> {
    text: String,
    rank: NameRank,
    /// The records that are only the way from what is named to its blocks.
    containers: Vec<&'a str>,
}

/// How the records that hold blocks are used, by their names.
#[derive(Default)]
struct Containers {
    uses: FxHashMap<String, RecordUses>,
}

#[derive(Default)]
struct RecordUses {
    /// Its members that hold blocks.
    members: FxHashSet<String>,
    /// The variables and members that are of this type.
    instances: FxHashSet<String>,
}

impl Containers {
    fn among(objects: &[Object]) -> Containers {
        let mut containers = Containers::default();
        let paths: FxHashSet<&VariablePath> =
            objects.iter().filter_map(super::outermost_holder).collect();
        for path in paths {
            let mut instance = Some(&path.variable).filter(|name| !name.is_empty());
            for step in &path.steps {
                let PathStep::Member { owner, name, .. } = step else {
                    instance = None;
                    continue;
                };
                let uses = containers.uses.entry(owner.clone()).or_default();
                uses.members.insert(name.clone());
                uses.instances.extend(instance.cloned());
                instance = Some(name);
            }
        }
        containers
    }

    fn name<'a>(&self, path: &'a VariablePath) -> PathName<'a> {
        let mut name = PathName {
            text: path.variable.clone(),
            rank: if path.is_static {
                NameRank::Lasting
            } else {
                NameRank::Local
            },
            containers: Vec::new(),
        };
        let mut is_by_value = true;
        for step in &path.steps {
            match step {
                PathStep::Member {
                    owner,
                    name: member,
                    is_generic,
                } => {
                    let uses = self.uses.get(owner);
                    let is_container =
                        *is_generic && uses.is_none_or(|uses| uses.members.len() == 1);
                    let has_namesakes = uses.is_some_and(|uses| uses.instances.len() > 1);
                    let needs_instance = owner.is_empty() || (has_namesakes && is_by_value);
                    name.add_member(owner, member, is_container, needs_instance);
                }
                PathStep::Element if !name.text.is_empty() => name.text += "[]",
                PathStep::Element | PathStep::Pointee => {}
            }
            is_by_value = matches!(step, PathStep::Member { .. });
        }
        name
    }
}

impl<'a> PathName<'a> {
    /// With `needs_instance`, the record's type would not say which of them is meant.
    fn add_member(
        &mut self,
        owner: &'a str,
        member: &str,
        is_container: bool,
        needs_instance: bool,
    ) {
        if self.text.is_empty() || !(is_container || needs_instance) {
            self.text = match owner {
                "" => member.to_owned(),
                _ => format!("{owner}::{member}"),
            };
            self.rank = if is_container {
                NameRank::InsideContainer
            } else {
                NameRank::Lasting
            };
            self.containers.clear();
            return;
        }
        self.containers.push(owner);
        if !is_container {
            self.text = format!("{}.{member}", self.text);
            self.rank = NameRank::Lasting;
        }
    }
}

/// Returns the name of a member or a static that an instruction reaches memory through.
pub fn name_alone(path: &VariablePath) -> Option<String> {
    let name = Containers::default().name(path);
    (name.rank == NameRank::Lasting && !name.text.is_empty()).then_some(name.text)
}
