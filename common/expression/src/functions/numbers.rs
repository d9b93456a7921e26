//! Arithmetic. Two whole numbers give a whole number, which wraps around as Java's does; anything else is a decimal.

use super::{Arguments, Function, Kind, Parameter, SUBJECT, any, function, number, parameter};
use crate::error::excerpt;
use crate::eval::Node;
use crate::number::Number::{self, Decimal, Whole};
use crate::tree::Type;

const TWO: &[Parameter] = &[number("subject"), number("other")];

pub(super) const FUNCTIONS: &[Function] = &[
    function("toNumber", &[number("subject")], Type::Number, |args| {
        let subject = args.number();
        Node::whole(move |row| subject.whole(row))
    })
    .about("As a whole number, without any fraction. Null if it is no number. A date gives milliseconds since 1970.")
    .example("${amount:toNumber()}", "950"),
    function("toDecimal", &[parameter("subject", Kind::Decimal)], Type::Number, |args| {
        let subject = args.number();
        Node::number(move |row| Some(Decimal(subject.get(row)?.decimal())))
    })
    .about("As a decimal. Null if it is no number.")
    .example("${qty:toDecimal()}", "3.0"),
    function("plus", TWO, Type::Number, |args| arithmetic(args, |a, b| Some(a.wrapping_add(b)), |a, b| a + b))
        .about("The sum. Like all arithmetic, it gives null if either side is no number.")
        .example("${qty:plus(1)}", "4"),
    function("minus", TWO, Type::Number, |args| arithmetic(args, |a, b| Some(a.wrapping_sub(b)), |a, b| a - b))
        .about("The difference.")
        .example("${amount:minus(50)}", "900.5"),
    function("multiply", TWO, Type::Number, |args| arithmetic(args, |a, b| Some(a.wrapping_mul(b)), |a, b| a * b))
        .about("The product.")
        .example("${amount:multiply(${qty})}", "2851.5"),
    function("divide", TWO, Type::Number, |args| {
        arithmetic(args, |a, b| (b != 0).then(|| a.wrapping_div(b)), |a, b| a / b)
    })
    .about("The quotient. Two whole numbers give a whole number, and fail on zero.")
    .example("${qty:divide(2)}", "1"),
    function("mod", TWO, Type::Number, |args| {
        arithmetic(args, |a, b| (b != 0).then(|| a.wrapping_rem(b)), |a, b| a % b)
    })
    .about("The remainder, with the subject's sign.")
    .example("${qty:mod(2)}", "1"),
    function("toRadix", &[number("subject"), number("radix"), number("width").optional()], Type::Text, to_radix)
        .about("Written in a base from 2 to 36, with zeros in front up to `width`.")
        .example("${amount:toRadix(16, 4)}", "03b6"),
    function("fromRadix", &[SUBJECT, number("radix")], Type::Number, |args| {
        let (subject, radix) = (args.text(), args.number());
        Node::whole(move |row| {
            let (text, radix) = (subject.get(row)?, radix.whole(row)?);
            let parsed = (2..=36).contains(&radix).then(|| i64::from_str_radix(text, radix as u32).ok()).flatten();
            parsed.or_else(|| row.fail(format_args!("{:?} is not a 64-bit number in base {radix}", excerpt(text))))
        })
    })
    .about("The whole number that it spells in that base.")
    .example("${literal('ff'):fromRadix(16)}", "255"),
    function("math", &[number("subject"), any("method"), number("other").optional()], Type::Number, math)
        .about(
            "A method of Java's `Math`, such as `abs`, `ceil`, `floor`, `round`, `sqrt`, `pow`, `log` or `min`. \
             The types must fit it: `sqrt` and `pow` take decimals, so use `toDecimal` first.",
        )
        .example("${amount:math('round')}", "951"),
];

fn arithmetic<'a>(
    args: &mut Arguments<'a>,
    whole: impl Fn(i64, i64) -> Option<i64> + Send + 'a,
    decimal: impl Fn(f64, f64) -> f64 + Send + 'a,
) -> Node<'a> {
    let (left, right) = (args.number(), args.number());
    Node::number(move |row| match (left.get(row)?, right.get(row)?) {
        (Whole(left), Whole(right)) => whole(left, right).map(Whole).or_else(|| row.fail("division by zero")),
        (left, right) => Some(Decimal(decimal(left.decimal(), right.decimal()))),
    })
}

fn to_radix<'a>(args: &mut Arguments<'a>) -> Node<'a> {
    let (subject, radix, width) = (args.number(), args.number(), args.optional(Arguments::number));
    Node::text(move |row| {
        let (value, radix) = (subject.whole(row)?, radix.whole(row)?);
        let radix = if (2..=36).contains(&radix) { radix as u64 } else { 10 };
        let quotients =
            std::iter::successors(Some(value.unsigned_abs()), |rest| Some(rest / radix).filter(|rest| *rest > 0));
        let digits = quotients.filter_map(|rest| char::from_digit((rest % radix) as u32, 36));
        let backwards = row.collect(digits.chain((value < 0).then_some('-')));
        let width = width.as_ref().and_then(|width| width.whole(row)).unwrap_or(0).max(0) as usize;
        row.allow(width)?;
        let zeros = std::iter::repeat_n('0', width.saturating_sub(backwards.len()));
        row.write(|out| out.extend(zeros.chain(backwards.iter().rev().copied())))
    })
}

fn math<'a>(args: &mut Arguments<'a>) -> Node<'a> {
    let (subject, method, other) = (args.number(), args.text(), args.optional(Arguments::number));
    Node::number(move |row| {
        let (name, first) = (method.get(row)?, subject.get(row)?);
        let second = if let Some(other) = &other { Some(other.get(row)?) } else { None };
        let exact = |result: Option<i64>| {
            result.map(Whole).or_else(|| row.fail(format_args!("math('{name}') overflows or divides by zero")))
        };
        let result = match (first, second) {
            (Whole(a), None) => of_whole(name, a).map(exact),
            (Whole(a), Some(Whole(b))) => of_wholes(name, a, b).map(exact),
            (Decimal(a), None) => of_decimal(name, a).map(Some),
            (Decimal(a), Some(Decimal(b))) => of_decimals(name, a, b).map(|result| Some(Decimal(result))),
            (Decimal(a), Some(Whole(b))) if name == "scalb" => Some(Some(Decimal(a * (b as f64).exp2()))),
            _ => None,
        };
        result.unwrap_or_else(|| {
            let kind = |number| if let Whole(_) = number { "a whole number" } else { "a decimal" };
            let kinds = [first].into_iter().chain(second).map(kind).collect::<Vec<_>>().join(" and ");
            row.fail(format_args!("math has no method `{}` for {kinds}; most take decimals", excerpt(name)))
        })
    })
}

/// The outer `None` is an unknown method, and the inner one an overflow.
fn of_whole(name: &str, a: i64) -> Option<Option<i64>> {
    Some(match name {
        "abs" => Some(a.wrapping_abs()),
        "absExact" => a.checked_abs(),
        "negateExact" => a.checked_neg(),
        "incrementExact" => a.checked_add(1),
        "decrementExact" => a.checked_sub(1),
        "toIntExact" => i32::try_from(a).ok().map(i64::from),
        _ => return None,
    })
}

fn of_wholes(name: &str, a: i64, b: i64) -> Option<Option<i64>> {
    let (wide_a, wide_b) = (i128::from(a), i128::from(b));
    let floor = |a: i128| (a * wide_b.signum()).checked_div_euclid(wide_b.abs());
    let (down, up) = (floor(wide_a), floor(-wide_a).map(|quotient| -quotient));
    Some(match name {
        "min" => Some(a.min(b)),
        "max" => Some(a.max(b)),
        "addExact" => a.checked_add(b),
        "subtractExact" => a.checked_sub(b),
        "multiplyExact" => a.checked_mul(b),
        "divideExact" => a.checked_div(b),
        "multiplyHigh" => Some(((wide_a * wide_b) >> 64) as i64),
        "floorDiv" => down.map(|quotient| quotient as i64),
        "ceilDiv" => up.map(|quotient| quotient as i64),
        "floorMod" => down.map(|quotient| (wide_a - quotient * wide_b) as i64),
        "ceilMod" => up.map(|quotient| (wide_a - quotient * wide_b) as i64),
        _ => return None,
    })
}

fn of_decimal(name: &str, a: f64) -> Option<Number> {
    Some(Decimal(match name {
        "round" => return Some(Whole((if a - a.floor() >= 0.5 { a.ceil() } else { a.floor() }) as i64)),
        "getExponent" => return Some(Whole(((a.to_bits() >> 52) & 0x7ff) as i64 - 1023)),
        "abs" => a.abs(),
        "ceil" => a.ceil(),
        "floor" => a.floor(),
        "rint" => a.round_ties_even(),
        "signum" if a == 0.0 => a,
        "signum" => a.signum(),
        "sqrt" => a.sqrt(),
        "cbrt" => a.cbrt(),
        "exp" => a.exp(),
        "expm1" => a.exp_m1(),
        "log" => a.ln(),
        "log10" => a.log10(),
        "log1p" => a.ln_1p(),
        "sin" => a.sin(),
        "cos" => a.cos(),
        "tan" => a.tan(),
        "asin" => a.asin(),
        "acos" => a.acos(),
        "atan" => a.atan(),
        "sinh" => a.sinh(),
        "cosh" => a.cosh(),
        "tanh" => a.tanh(),
        "toDegrees" => a.to_degrees(),
        "toRadians" => a.to_radians(),
        "nextUp" => a.next_up(),
        "nextDown" => a.next_down(),
        "ulp" => a.abs().next_up() - a.abs(),
        _ => return None,
    }))
}

fn of_decimals(name: &str, a: f64, b: f64) -> Option<f64> {
    Some(match name {
        "min" | "max" | "nextAfter" if a.is_nan() || b.is_nan() => f64::NAN,
        "min" => std::cmp::min_by(a, b, f64::total_cmp),
        "max" => std::cmp::max_by(a, b, f64::total_cmp),
        "pow" => a.powf(b),
        "hypot" => a.hypot(b),
        "atan2" => a.atan2(b),
        "copySign" => a.copysign(b),
        "IEEEremainder" => (-(a / b).round_ties_even()).mul_add(b, a),
        "nextAfter" => b.clamp(a.next_down(), a.next_up()),
        _ => return None,
    })
}
