//! The variables and types of a program, as the `symbols` file stores them.
//!
//! A block's *elements* are the values of one type that lie in it, one after another. Its *holder*
//! is the variable or member that points to it.

use minicbor::{Decode, Encode};
use std::ops::Range;

/// A stack frame of this size is large, and so is a variable in it that has a quarter of that.
pub const LARGE_FRAME_BYTES: u64 = 64 << 10;

/// Identifies a type by a hash of its name and layout, so that it is the same in every module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct TypeId(#[n(0)] pub u64);

/// The name and the layout of a type. What its pointers point to is no part of it.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct DataType {
    /// Its name in the source code.
    #[n(0)]
    pub name: String,
    /// Its size in bytes, or 0 if that is not known.
    #[n(1)]
    pub size: u64,
    /// What it is made of.
    #[cbor(n(2), decode_with = "crate::tagged::or_default")]
    pub shape: TypeShape,
    /// It belongs to a standard library, so its members mean little to the program's author.
    #[n(3)]
    pub is_library: bool,
}

/// What a type is made of.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub enum TypeShape {
    /// It may hold anything. It is a union, a Rust enum, or a type that is only declared.
    #[default]
    #[n(0)]
    Opaque,
    /// It is a number or a pointer.
    #[n(1)]
    Scalar,
    /// It is one byte, as which code may treat memory of any type.
    #[n(2)]
    Byte,
    /// It has these members, in order of their offsets. None is empty, and none overlaps another.
    #[n(3)]
    Record(#[n(0)] Vec<Member>),
    /// It is an array of these.
    #[n(4)]
    Array(#[n(0)] TypeId),
}

/// One member of a record.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Member {
    /// Its name, which is empty for a base class. Members that share bytes are one, as in `a|b`.
    #[n(0)]
    pub name: String,
    /// Its distance in bytes from the record's start.
    #[n(1)]
    pub offset: u64,
    /// Its size in bytes. It is 0 for a last member that runs on to the end of the block.
    #[n(2)]
    pub size: u64,
    /// Its type.
    #[n(3)]
    pub type_id: TypeId,
}

/// The way from a variable to a pointer, such as `world.rows[].cells`. The members of a standard
/// library's containers are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct VariablePath {
    /// The variable at which it starts. It is empty if that has no name of the user's.
    #[n(0)]
    pub variable: String,
    /// That variable lives as long as the program.
    #[n(1)]
    pub is_static: bool,
    /// The steps from there.
    #[cbor(n(2), decode_with = "crate::tagged::known_items")]
    pub steps: Vec<PathStep>,
}

impl VariablePath {
    /// Tells whether it goes through any member.
    pub fn has_members(&self) -> bool {
        let is_member = |step: &PathStep| matches!(step, PathStep::Member { .. });
        self.steps.iter().any(is_member)
    }

    /// Tells whether it says more than the name of a local variable.
    pub fn is_lasting(&self) -> bool {
        self.is_static || self.has_members()
    }
}

/// One step of a [`VariablePath`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum PathStep {
    /// It leads to a member.
    #[n(0)]
    Member {
        /// The record that has it, without template arguments.
        #[n(0)]
        owner: String,
        /// The member's name.
        #[n(1)]
        name: String,
        /// The record is a template, and the block's elements are of one of its parameters.
        #[n(2)]
        is_generic: bool,
    },
    /// It leads to one of the elements of an array.
    #[n(1)]
    Element,
    /// It leads to the very place that a pointer points to.
    #[n(2)]
    Pointee,
}

/// What the code of one call stack does with the blocks that it allocates.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Holding {
    /// Where it puts their addresses, the innermost first.
    #[n(0)]
    pub holders: Vec<Holder>,
    /// The type that it declares their elements to have.
    #[n(1)]
    pub element: Option<TypeId>,
    /// The distance of the first element from the block's start.
    #[n(2)]
    pub start: u64,
    /// They are declared to be arrays, and not only pointed to.
    #[n(3)]
    pub is_array: bool,
}

/// One variable or member that is given a block's address.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Holder {
    /// The way to it.
    #[n(0)]
    pub path: VariablePath,
    /// The frame whose code does so, counted from the innermost. Inlined calls count.
    #[n(1)]
    pub frame: u32,
    /// That frame also returns the address to its caller.
    #[n(2)]
    pub is_returned: bool,
    /// The frame that has the variable at which the path starts.
    #[n(3)]
    pub variable_frame: u32,
}

/// What one instruction takes the memory that it accesses to be.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct TypedAccess {
    /// The type that it reaches into.
    #[n(0)]
    pub element: TypeId,
    /// The offsets in that type at which the access may start.
    #[n(1)]
    pub offsets: Range<u64>,
    /// The member or static through which it gets there, if it is one.
    #[n(2)]
    pub through: Option<VariablePath>,
    /// All the bytes of such an element that the loop around it uses, in order. It is `None` if
    /// there is no loop, or if some of the loop's accesses cannot be seen.
    #[n(3)]
    pub used_in_loop: Option<Vec<Range<u64>>>,
}

/// A variable whose bytes are the memory itself: a static, or an array on a stack.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct DeclaredVariable {
    /// Its name in the source code.
    #[n(0)]
    pub name: String,
    /// Its size in bytes.
    #[n(1)]
    pub size: u64,
    /// Its type, or that of its elements if it is an array.
    #[n(2)]
    pub element: Option<TypeId>,
}

/// A large variable in a function's stack frame.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct FrameVariable {
    /// What its place is measured from.
    #[n(0)]
    pub base: FrameBase,
    /// The distance of its start from that.
    #[n(1)]
    pub offset: i64,
    /// The variable itself.
    #[n(2)]
    pub variable: DeclaredVariable,
}

/// What the place of a variable on a stack is measured from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum FrameBase {
    /// It is the address just above the frame, which was the caller's stack pointer.
    #[n(0)]
    Top,
    /// It is the function's stack pointer.
    #[n(1)]
    StackPointer,
    /// It is the function's frame pointer.
    #[n(2)]
    FramePointer,
    /// The function works out the variable's size and place as it runs. It has only one such
    /// variable, which therefore fills the frame from the stack pointer up to this offset from the
    /// top.
    #[n(3)]
    Rest,
}
