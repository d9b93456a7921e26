//! Properties as a typed struct. Each field's type says how its text is read and which form field it gets.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use flumen_expression::CompileError;
use serde::Serialize;

use crate::{DataSize, Environment, Setting, Setup, nearest, parse_duration};

#[derive(Clone, Debug, Serialize)]
pub struct PropertySpec {
    pub name: &'static str,
    pub help: String,
    pub default: Option<&'static str>,
    pub required: bool,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Kind {
    Text,
    /// Text that is never shown.
    Secret,
    /// Text with `${…}` expressions.
    Template,
    Condition,
    Regex,
    Integer,
    Boolean,
    Duration,
    DataSize,
    Choice {
        choices: &'static [Choice],
    },
    Service {
        service: &'static str,
    },
    List {
        items: Box<Kind>,
    },
    /// Names of the user's choice, each with a value.
    Map {
        values: Box<Kind>,
    },
    Fields {
        fields: Vec<PropertySpec>,
    },
}

/// A listed value.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Choice {
    /// As NiFi stores it.
    pub value: &'static str,
    /// As NiFi shows it.
    pub label: &'static str,
    pub help: &'static str,
}

/// All that is wrong with one property's value.
#[derive(Debug)]
pub struct Faults(pub Vec<Fault>);

#[derive(Debug)]
pub struct Fault {
    pub message: String,
    pub path: Vec<String>,
    pub offset: Option<usize>,
}

impl From<String> for Faults {
    fn from(message: String) -> Self {
        Self(vec![Fault { message, path: Vec::new(), offset: None }])
    }
}

impl From<CompileError> for Faults {
    fn from(error: CompileError) -> Self {
        Self(vec![Fault { message: error.message, path: Vec::new(), offset: Some(error.offset) }])
    }
}

pub trait PropertyValue: Sized {
    fn kind() -> Kind;

    fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults>;

    /// The value of a property that is left out and has no default; `None` makes it required.
    fn when_absent() -> Option<Self> {
        None
    }
}

/// A struct declared with [`properties!`](crate::properties).
pub trait Properties: Sized {
    fn specs() -> Vec<PropertySpec>;

    fn read(setup: &mut Setup) -> Option<Self>;
}

impl Properties for () {
    fn specs() -> Vec<PropertySpec> {
        Vec::new()
    }

    fn read(_: &mut Setup) -> Option<()> {
        Some(())
    }
}

/// Declares a processor's built-in properties. The doc comments are their help.
///
/// ```
/// flumen_processor::properties! {
///     struct Settings {
///         /// The lines in each split.
///         "Line Split Count" lines: u64,
///         /// Whether to drop line ends at the end of a split.
///         "Remove Trailing Newlines" trim: bool = "true",
///     }
/// }
/// use flumen_processor::Properties;
/// assert!(Settings::specs()[0].required);
/// ```
#[macro_export]
macro_rules! properties {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[doc = $help:literal])+ $property:literal $field:ident: $type:ty $(= $default:literal)?,)*
    }) => {
        $(#[$meta])* $visibility struct $name { $($(#[doc = $help])+ $visibility $field: $type,)* }

        impl $crate::Properties for $name {
            fn specs() -> Vec<$crate::PropertySpec> {
                vec![$($crate::PropertySpec::of::<$type>($property, concat!($($help),+), None $(.or(Some($default)))?)),*]
            }

            fn read(setup: &mut $crate::Setup) -> Option<Self> {
                $(let $field = setup.property::<$type>($property, None $(.or(Some($default)))?);)*
                Some(Self { $($field: $field?),* })
            }
        }
    };
}

impl PropertySpec {
    pub fn of<T: PropertyValue>(name: &'static str, help: &str, default: Option<&'static str>) -> Self {
        let required = default.is_none() && T::when_absent().is_none();
        Self { name, help: help.trim().to_owned(), default, required, kind: T::kind() }
    }
}

/// Declares the listed values of a property, each as NiFi stores it and, after `|`, as it shows it.
///
/// ```
/// flumen_processor::choices! {
///     enum Conflict {
///         /// Overwrites the file.
///         Replace = "replace",
///         /// Routes the FlowFile to `failure`.
///         Fail = "fail" | "Fail it",
///     }
/// }
/// assert_eq!(Conflict::Fail.value(), "fail");
/// ```
#[macro_export]
macro_rules! choices {
    ($visibility:vis enum $name:ident { $($(#[doc = $help:literal])* $variant:ident = $value:literal $(| $label:literal)?,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name { $($(#[doc = $help])* $variant,)* }

        impl $name {
            const CHOICES: &[$crate::Choice] = &[$($crate::Choice {
                value: $value,
                label: [$($label,)? $value][0],
                help: concat!($($help),*).trim_ascii(),
            }),*];

            #[allow(dead_code)]
            $visibility fn value(self) -> &'static str {
                Self::CHOICES[self as usize].value
            }
        }

        impl $crate::PropertyValue for $name {
            fn kind() -> $crate::Kind {
                $crate::Kind::Choice { choices: Self::CHOICES }
            }

            fn parse(setting: &$crate::Setting, environment: $crate::Environment<'_>) -> Result<Self, $crate::Faults> {
                Ok([$(Self::$variant),*][setting.choose(Self::CHOICES, environment)?])
            }
        }
    };
}

impl Setting {
    /// The text as written.
    pub fn text(&self) -> Result<&str, Faults> {
        match self {
            Self::Text(text) => Ok(text),
            _ => Err("must be text, not a list or a map; put it in quotes".to_owned().into()),
        }
    }

    /// The text with its parameters filled in.
    pub fn resolve(&self, environment: Environment<'_>) -> Result<String, Faults> {
        Ok(environment.parameters.substitute(self.text()?)?)
    }

    /// Reads the resolved text. An error quotes the text as written, which holds no sensitive parameter's value.
    pub fn read<T>(
        &self,
        environment: Environment<'_>,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, Faults> {
        let written = self.text()?;
        read(self.resolve(environment)?.trim()).ok_or_else(|| format!("`{written}` is not {expected}").into())
    }

    /// The position of the listed value that the text names.
    pub fn choose(&self, choices: &[Choice], environment: Environment<'_>) -> Result<usize, Faults> {
        let names = || choices.iter().flat_map(|choice| [choice.value, choice.label]);
        let labels: Vec<_> = choices.iter().map(|choice| format!("`{}`", choice.label)).collect();
        let hint = nearest(self.text()?, names()).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
        let expected = format!("one of {}{hint}", labels.join(", "));
        self.read(environment, &expected, |text| Some(names().position(|name| name.eq_ignore_ascii_case(text))? / 2))
    }
}

impl<T: PropertyValue> PropertyValue for Option<T> {
    fn kind() -> Kind {
        T::kind()
    }

    fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults> {
        T::parse(setting, environment).map(Some)
    }

    fn when_absent() -> Option<Self> {
        Some(None)
    }
}

impl PropertyValue for String {
    fn kind() -> Kind {
        Kind::Text
    }

    fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults> {
        setting.resolve(environment)
    }
}

macro_rules! read_as {
    ($($type:ty: $kind:ident, $expected:literal, $read:expr;)*) => {$(
        impl PropertyValue for $type {
            fn kind() -> Kind {
                Kind::$kind
            }

            fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults> {
                setting.read(environment, $expected, $read)
            }
        }
    )*};
}

read_as! {
    bool: Boolean, "`true` or `false`", |text| text.to_ascii_lowercase().parse().ok();
    i64: Integer, "a whole number", |text| text.parse().ok();
    u16: Integer, "a whole number from 0 to 65535", |text| text.parse().ok();
    u64: Integer, "a whole number, 0 or more", |text| text.parse().ok();
    usize: Integer, "a whole number, 0 or more", |text| text.parse().ok();
    std::num::NonZeroUsize: Integer, "a whole number, 1 or more", |text| text.parse().ok();
    Duration: Duration, "a duration such as `30 sec`", parse_duration;
    DataSize: DataSize, "a size such as `10 MB`", DataSize::parse;
}

/// What a controller service gives to processors.
pub trait ServiceApi: Any + Send + Sync {
    /// Completes "… is not a", such as "record reader".
    const NAME: &'static str;
}

/// A property that names a controller service.
pub struct Service<T>(pub Arc<T>);

impl<T> std::ops::Deref for Service<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ServiceApi> PropertyValue for Service<T> {
    fn kind() -> Kind {
        Kind::Service { service: T::NAME }
    }

    fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults> {
        let (written, object) = (setting.text()?, (environment.services)(&setting.resolve(environment)?)?);
        object.downcast().map(Self).map_err(|_| format!("the service `{written}` is not a {}", T::NAME).into())
    }
}
