//! Everything that can be wrong with a plan's file. Each message says what to do about it.

use crate::rule::PlanAction;
use crate::{MAX_PARTS, PLAN_VERSION};
use memprof_trace::NodeId;
use std::io::ErrorKind;
use std::path::PathBuf;
use toml::Spanned;

/// A site is a chain of calls that leads to an allocation. A rule chooses its blocks by sites.
const HOW_TO_WRITE_A_SITE: &str = "write calls as symbols, innermost first, as in \
    \"make_table+0x12 < main\"; C++ and Rust names stay mangled, and a line of Python is \
    a file's name without its folder, as in \"model.py:12\"";

/// The reason why a file could not be read as a plan.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// The file could not be opened or read.
    #[error("cannot read the plan {path}: {kind}; `memreport --plan` writes one")]
    Unreadable {
        /// The file's path.
        path: PathBuf,
        /// What the system said.
        kind: ErrorKind,
    },
    /// The file is far larger than any plan.
    #[error("{0} is over 16 MiB, so it is no plan; name the TOML file")]
    TooLarge(PathBuf),
    /// The file is neither UTF-8, nor UTF-16 with a byte-order mark.
    #[error("{0} is not UTF-8 text; save it as that")]
    NotText(PathBuf),
    /// The text is not a plan that this machine can follow.
    #[error("{path}, line {line}: {problem}")]
    Invalid {
        /// The file's path.
        path: PathBuf,
        /// The line at fault, counting from 1.
        line: usize,
        /// What is wrong on that line.
        problem: PlanProblem,
    },
}

/// What is wrong at one place in a plan's text.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PlanProblem {
    /// The text is not TOML, or has the wrong keys. The words are the TOML parser's.
    #[error("{0}")]
    Syntax(String),

    /// There is no `version` key.
    #[error("the plan has no version; start it with `version = {PLAN_VERSION}`")]
    NoVersion,
    /// The plan has this version, which is for a later memprof.
    #[error(
        "the plan has version {0}, and this memprof reads up to {PLAN_VERSION}; \
        upgrade memprof"
    )]
    NewerVersion(u32),
    /// The version is 0, or is several numbers.
    #[error("there is no such version; write `version = {PLAN_VERSION}`")]
    NoSuchVersion,

    /// A key that needs a list of numbers has something else.
    #[error("`{key}` needs whole numbers up to {highest}, as in `{key} = [1, 2]`")]
    NotNumbers {
        /// The key.
        key: &'static str,
        /// The highest number that it may have.
        highest: u32,
    },
    /// A list has more numbers, counting repeats, than any key has a use for.
    #[error("`{key}` lists more than {most} numbers; list fewer")]
    TooManyNumbers {
        /// The key.
        key: &'static str,
        /// The most numbers that a list may have.
        most: usize,
    },

    /// No action has this name.
    #[error("`{0}` is not an action; use one of {names}", names = action_names())]
    NoSuchAction(String),
    /// This action needs nodes, and the rule lists none.
    #[error("`{}` needs nodes; add a line such as `nodes = [0]`", .0.name())]
    NoNodes(PlanAction),
    /// The action is `local`, and yet the rule lists nodes.
    #[error("`local` is the allocating thread's node; remove `nodes`")]
    NodesForLocal,
    /// This action chooses no nodes, and yet the rule lists some.
    #[error(
        "`{}` chooses no nodes; remove `nodes`, and to place the same memory, add a second rule \
        with an action such as `prefer`",
        .0.name()
    )]
    UnwantedNodes(PlanAction),
    /// The machine lacks a node, or the node lacks what the rule needs. The message leaves it to
    /// the caller to list the `usable` nodes.
    #[error("this machine has no node {node} with {needed}")]
    UnusableNode {
        /// The node that the rule lists.
        node: NodeId,
        /// What the rule needs of it, as the message words it.
        needed: &'static str,
        /// The nodes that would do.
        usable: Vec<NodeId>,
    },
    /// The rule lists more than [`MAX_PARTS`] nodes.
    #[error("a rule can list up to {MAX_PARTS} nodes; list fewer")]
    TooManyNodes,

    /// The rule has weights, and its action takes none.
    #[error("only `split` and `weighted-interleave` have weights; remove them")]
    UnwantedWeights,
    /// A weight, which is one node's share of the memory, is 0, or the weights are not one for each
    /// node. This holds the number of the rule's nodes.
    #[error("give one weight from 1 to 255 for each of the {0} nodes")]
    WrongWeights(usize),

    /// The rule names no memory, or names it in two ways.
    #[error(
        "a rule needs either `sites` or `variable`, or else `file`, `segment`, `range` or \
         `addresses`; give one of them"
    )]
    NotOneSubject,
    /// A rule for threads names none, or names them in two ways.
    #[error("a pin needs either `threads`, or `pid` and `tids`; give one of them")]
    NotOneSetOfThreads,
    /// The rule has only one of `pid` and this key.
    #[error("`pid` and `{0}` go together; give both, or neither and no `started`")]
    PidWithout(&'static str),
    /// The value of `pid` is a list.
    #[error("a rule is for one process; write a rule for each pid")]
    SeveralPids,
    /// The value of `addresses` cannot be read.
    #[error("`addresses` needs \"all\", or ranges such as \"0x7f0000000000-0x7f0000200000\"")]
    NotAddresses,
    /// The value of `file` or `range` is empty.
    #[error("the name is empty; give one")]
    EmptyName,
    /// The value of `file` is a relative path.
    #[error("`file` needs a path that starts with /, or only the file's name")]
    RelativePath,
    /// The value of `segment` is not one of the two.
    #[error(
        "`segment` is \"anonymous\" or \"system-v\"; name any other shared memory with `file`, as \
         in \"/dev/shm/cache\""
    )]
    NoSuchSegment,
    /// The value of `part` cannot be read.
    #[error("`part` needs two rising percentages, such as \"25%-100%\"")]
    NotAPart,
    /// The rule has a `part`, and its action takes none.
    #[error("only `bind`, `prefer` and `interleave` can place a part; remove `part`")]
    UnwantedPart,
    /// A rule for a named range or for addresses has a `min_size`.
    #[error("only `sites`, `file` and `segment` go by size; remove `min_size`")]
    UnwantedSize,
    /// The action is `retain`, and the rule is not for heap blocks.
    #[error("only heap blocks can be retained; remove the rule, or give only `sites`")]
    RetainedMapping,
    /// The action is on page size, and the rule is for a named range.
    #[error("a named range has the page size of its block; give that block's `sites` instead")]
    PageSizeOfRange,
    /// The list of sites is empty.
    #[error("there are no sites; {HOW_TO_WRITE_A_SITE}")]
    NoSites,
    /// A site is not a string.
    #[error("a site is text; {HOW_TO_WRITE_A_SITE}")]
    SiteIsNotText,
    /// This part of a site is not a symbol with an optional offset.
    #[error("`{0}` is not a call; {HOW_TO_WRITE_A_SITE}")]
    NotACall(String),
    /// The variable's name cannot be a symbol.
    #[error(
        "give the variable's symbol as `nm` prints it, still mangled; for only some of its bytes, \
         add them as in \"grid_[0..8000]\""
    )]
    NotASymbol,

    /// The value of `min_size` is not a size.
    #[error("`min_size` needs a size such as 4096, \"64k\" or \"1MiB\"")]
    NotASize,
    /// The value of `min_size` is less than a page, which has so many KiB.
    #[error(
        "a block below {0}KiB is too small to place, since a policy applies to whole pages; \
        raise min_size"
    )]
    SizeBelowPage(u64),
    /// A rule for a variable has a `min_size`.
    #[error("a variable has one size; remove `min_size`")]
    SizeForVariable,
    /// The action is `retain`, and the rule is for a variable.
    #[error(
        "a variable is never freed, so there is nothing to retain; remove the rule, or give the \
        `sites` of heap blocks"
    )]
    RetainedVariable,
}

fn action_names() -> String {
    PlanAction::FOR_OBJECTS.map(PlanAction::name).join(", ")
}

/// A problem, and the offset in bytes at which the plan's text has it.
pub(super) struct Mistake {
    pub offset: usize,
    pub problem: PlanProblem,
}

impl PlanProblem {
    /// Blames this problem on a value or a table of the text.
    pub(super) fn at<T>(self, culprit: &Spanned<T>) -> Mistake {
        Mistake {
            offset: culprit.span().start,
            problem: self,
        }
    }
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Mistake {
        // What serde calls a field, TOML and the manual call a key.
        let message = error.message().replace("field", "key");
        Mistake {
            offset: error.span().map_or(0, |span| span.start),
            problem: PlanProblem::Syntax(message),
        }
    }
}
