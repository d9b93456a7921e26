//! `--lines`: a JSON case on each line of standard input, and a line of JSON for each on standard output.

use std::io::{self, BufRead, Read, Write};

use serde_json::Value;

use crate::exit::{Exit, Outcome};

const LINE_BYTES: u64 = 256 << 20;

/// `answer` is given each case, or why its line is none. Each answer is written before the next line is read.
pub async fn answer_each(answer: impl AsyncFn(Result<Value, String>) -> Value) -> Outcome {
    let (mut input, mut line) = (io::stdin().lock(), Vec::new());
    for number in 1u64.. {
        line.clear();
        if input.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let case = if line.len() as u64 == LINE_BYTES && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            Err(format!("it is longer than {} MB", LINE_BYTES >> 20))
        } else {
            match line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii() {
                [] => continue,
                text => serde_json::from_slice(text).map(Value::Object).map_err(|error| error.to_string()),
            }
        };
        let answer = answer(case.map_err(|reason| format!("line {number} is not a JSON object: {reason}"))).await;
        // JSON allows these in a string, but some readers end a line at them.
        let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
        let answer = ['\u{85}', '\u{2028}', '\u{2029}'].into_iter().fold(format!("{answer}\n"), escape);
        io::stdout().write_all(answer.as_bytes())?;
    }
    Ok(Exit::Done)
}
