//! The checked form of an expression, which both syntaxes compile to.

use std::any::Any;
use std::sync::Arc;

use crate::eval::{self, Each, Field};
use crate::functions::{Function, Kind};
use crate::number::Number;
use crate::time::Moment;
use crate::{CompileError, limits};

/// What an expression is known to give. Every type also has null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Text,
    Boolean,
    Number,
    Date,
    Instant,
    /// Known only for each FlowFile. Lists and objects have this type.
    Any,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Boolean => "boolean",
            Self::Number => "number",
            Self::Date => "date",
            Self::Instant => "instant",
            Self::Any => "any",
        }
    }
}

pub(crate) struct Expr {
    pub form: Form,
    pub gives: Type,
    height: usize,
}

pub(crate) enum Form {
    Constant(Constant),
    /// A constant regex, date pattern or the like, compiled.
    Prepared(Arc<dyn Any + Send + Sync>),
    Call(&'static Function, Vec<Expr>),
    /// An attribute with a fixed name.
    Attribute(String),
    /// A job's variable, with the keys after its dots.
    Variable(String),
    Field(Field),
    Each(Box<Each>),
    /// The value that the enclosing [`Form::Each`] is at.
    Item,
}

pub(crate) struct Constant {
    pub value: Scalar,
    /// The value as text, and `None` for null.
    pub text: Option<String>,
    /// Written out in the expression, rather than worked out or taken from a parameter.
    pub literal: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Scalar {
    /// Text or null.
    Text,
    Boolean(bool),
    Number(Number),
    Date(Moment),
    Instant(Moment),
}

impl Expr {
    pub fn leaf(form: Form, gives: Type) -> Self {
        Self { form, gives, height: 0 }
    }

    pub fn over<'e>(children: impl Iterator<Item = &'e Self>, at: usize) -> Result<usize, CompileError> {
        let height = 1 + children.map(|child| child.height).max().unwrap_or(0);
        if height > limits::CHAIN {
            return Err(CompileError::at(at, format!("more than {} functions feed one another", limits::CHAIN)));
        }
        Ok(height)
    }

    pub fn text(text: Option<String>, literal: bool) -> Self {
        Self::leaf(Form::Constant(Constant { value: Scalar::Text, text, literal }), Type::Text)
    }

    pub fn boolean(value: bool) -> Self {
        let constant = Constant { value: Scalar::Boolean(value), text: Some(value.to_string()), literal: true };
        Self::leaf(Form::Constant(constant), Type::Boolean)
    }

    pub fn number(number: Number) -> Self {
        let mut text = String::new();
        number.write_to(&mut text);
        let constant = Constant { value: Scalar::Number(number), text: Some(text), literal: true };
        Self::leaf(Form::Constant(constant), Type::Number)
    }

    pub fn each(each: Each, gives: Type, at: usize) -> Result<Self, CompileError> {
        let height = Self::over(each.children(), at)?;
        Ok(Self { form: Form::Each(Box::new(each)), gives, height })
    }

    pub fn as_constant(&self) -> Option<&Constant> {
        match &self.form {
            Form::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// Checks a call that is written at byte `at`, and works it out now if its result cannot vary.
    /// `implied` is the number of arguments that are not written between the brackets.
    pub fn call(
        function: &'static Function,
        mut arguments: Vec<Self>,
        implied: usize,
        at: usize,
    ) -> Result<Self, CompileError> {
        let name = function.name;
        function.check_count(arguments.len(), implied).map_err(|message| CompileError::at(at, message))?;
        let height = Self::over(arguments.iter(), at)?;
        let is_fixed = !function.varies && arguments.iter().all(|argument| argument.as_constant().is_some());
        if let ("attribute", [argument]) = (name, &arguments[..])
            && let Some(Constant { text: Some(name), .. }) = argument.as_constant()
        {
            return Ok(Self::leaf(Form::Attribute(name.clone()), Type::Text));
        }
        for (index, argument) in arguments.iter_mut().enumerate() {
            let parameter = function.parameter(index);
            if !parameter.kind.accepts(argument.gives) {
                let (role, wanted, found) = (parameter.name, parameter.kind.name(), argument.gives.name());
                return Err(CompileError::at(at, format!("the {role} of {name} must be {wanted}, not {found}")));
            }
            if let Kind::Pattern { prepare, checked } = parameter.kind
                && let Some(Constant { text: Some(text), literal, .. }) = argument.as_constant()
            {
                match prepare(text) {
                    Ok(prepared) => argument.form = Form::Prepared(prepared),
                    Err(reason) if checked && *literal => return Err(CompileError::at(at, reason)),
                    // NiFi accepts these, and fails only the FlowFiles that get as far as using them.
                    Err(_) => {}
                }
            }
        }
        let call = Self { form: Form::Call(function, arguments), gives: function.gives, height };
        Ok(match is_fixed.then(|| eval::fold(&call)).flatten() {
            Some(constant) => Self::leaf(Form::Constant(constant), call.gives),
            None => call,
        })
    }

    /// Calls `visit` on this expression and everything in it.
    pub fn walk<'e>(&'e self, visit: &mut dyn FnMut(&'e Form)) {
        visit(&self.form);
        match &self.form {
            Form::Call(_, arguments) => arguments.iter().for_each(|argument| argument.walk(visit)),
            Form::Each(each) => each.children().for_each(|child| child.walk(visit)),
            _ => {}
        }
    }
}
