//! Spans for batches, and the W3C `traceparent` that joins them across processes.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, TraceState};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The target of the spans that are exported.
pub const TARGET: &str = "flumen::trace";
/// The name of the HTTP header, and of the attribute that keeps a request's.
pub const TRACEPARENT: &str = "traceparent";
const MOST_LINKS: usize = 128;

static IS_ON: AtomicBool = AtomicBool::new(false);

pub fn turn_on() {
    IS_ON.store(true, Relaxed);
}

#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// A place in a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parent {
    trace: u128,
    span: u64,
    is_sampled: bool,
}

impl Parent {
    /// Stands for any trace that is not recorded, so that batches of different ones can still be joined.
    const UNSAMPLED: Self = Self { trace: 1, span: 1, is_sampled: false };

    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split('-');
        let mut hex = |digits: usize| {
            let is_hex = |field: &&str| field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(fields.next().filter(|field| field.len() == digits).filter(is_hex)?, 16).ok()
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)? as u64, hex(2)?);
        // Later versions may add fields.
        let is_valid = trace != 0 && span != 0 && version != 0xff && (version > 0 || fields.next().is_none());
        is_valid.then_some(Self { trace, span, is_sampled: flags & 1 == 1 })
    }

    /// What the work that follows `span` continues. `None` if it is no batch's span.
    pub fn of(span: &Span) -> Option<Self> {
        let context = (!span.is_disabled()).then(|| span.context())?;
        let own = context.span().span_context().clone();
        let (trace, span) =
            (u128::from_be_bytes(own.trace_id().to_bytes()), u64::from_be_bytes(own.span_id().to_bytes()));
        own.is_valid().then_some(if own.is_sampled() {
            Self { trace, span, is_sampled: true }
        } else {
            Self::UNSAMPLED
        })
    }

    /// For a request about a FlowFile with this `traceparent` attribute. It stays in the FlowFile's own trace, even if
    /// its batch is in another.
    pub fn for_request(attribute: Option<&str>) -> Option<Self> {
        let own = attribute.and_then(Self::parse);
        let batch = is_on().then(|| Self::of(&Span::current())).flatten();
        batch.filter(|batch| batch.is_sampled && own.is_none_or(|own| own.trace == batch.trace)).or(own)
    }

    fn context(self) -> SpanContext {
        let flags = TraceFlags::default().with_sampled(self.is_sampled);
        SpanContext::new(TraceId::from(self.trace), SpanId::from(self.span), flags, true, TraceState::NONE)
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace, self.span, u8::from(self.is_sampled))
    }
}

/// The span of one batch's way through a shard. It continues the first of `parents` that is recorded, and links to
/// the others that are.
pub fn batch_span(flow: &str, component: &str, count: u64, parents: impl Iterator<Item = Parent>) -> Span {
    let span = tracing::info_span!(
        target: TARGET,
        parent: None,
        "batch",
        otel.name = format!("{flow}/{component}"),
        flumen.flow = flow,
        flumen.component = component,
        flumen.flowfiles = count as i64,
    );
    let (mut sampled, mut unsampled) = (Vec::new(), None);
    for parent in parents {
        if !parent.is_sampled {
            unsampled = Some(parent);
        } else if sampled.len() <= MOST_LINKS && !sampled.contains(&parent) {
            sampled.push(parent);
        }
    }
    if let Some(parent) = sampled.first().or(unsampled.as_ref()) {
        let _ = span.set_parent(Context::new().with_remote_span_context(parent.context()));
    }
    sampled.iter().skip(1).for_each(|parent| span.add_link(parent.context()));
    span
}

#[cfg(test)]
mod tests {
    use super::Parent;

    const VALID: &str = "00-0af7651916cd43dd8448eb211c80319c-00ad6b7169203331-01";

    #[test]
    fn only_a_valid_traceparent_is_taken() {
        assert_eq!(Parent::parse(VALID).unwrap().to_string(), VALID);
        assert_eq!(Parent::parse(&format!("01{}-more", &VALID[2..])), Parent::parse(VALID));
        let zero_span = VALID.replace("00ad6b7169203331", &"0".repeat(16));
        for text in [VALID.to_uppercase(), format!("{VALID}-more"), VALID.replace("00-", "ff-"), zero_span] {
            assert_eq!(Parent::parse(&text), None, "{text}");
        }
        for at in 0..VALID.len() {
            assert_eq!(Parent::parse(&VALID[..at]), None);
            assert_eq!(Parent::parse(&format!("{}+{}", &VALID[..at], &VALID[at + 1..])), None);
        }
    }
}
