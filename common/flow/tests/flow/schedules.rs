use flumen_flow::Schedule;
use jiff::Timestamp;

use super::*;

fn schedule(settings: &str) -> Schedule {
    let flow = valid(check(&with_processor(&format!("schedule: {{ {settings} }}"))));
    processor(&flow, "a").schedule.clone().unwrap()
}

fn ms(time: &str) -> i64 {
    format!("2027-{time}Z").parse::<Timestamp>().unwrap().as_millisecond()
}

/// The firings of a processor that starts at `start`, and always wakes a little late.
#[track_caller]
fn assert_firings(settings: &str, start: &str, expected: &[&str]) {
    let (schedule, mut fired) = (schedule(settings), None);
    for time in expected {
        let next = schedule.next_fire(fired, fired.unwrap_or(ms(start)), fired).unwrap();
        assert_eq!(next, ms(time), "{} is not {time}", Timestamp::from_millisecond(next).unwrap());
        fired = Some(next + 3);
    }
}

#[test]
fn weekdays_are_numbered_as_each_dialect_does() {
    // 4 January 2027 is a Monday.
    for cron in ["0 0 9 ? * 2", "0 0 9 ? * mon *", "0 9 * * 1"] {
        assert_firings(&format!("cron: '{cron}'"), "01-01T00:00:00", &["01-04T09:00:00", "01-11T09:00:00"]);
    }
}

#[test]
fn quartz_forms_are_understood() {
    assert_firings("cron: '0 5/20 * * * ?'", "01-01T00:05:00", &["01-01T00:25:00", "01-01T00:45:00", "01-01T01:05:00"]);
    assert_firings("cron: '0 0 0 L * ?'", "02-01T00:00:00", &["02-28T00:00:00", "03-31T00:00:00"]);
    assert_firings("cron: '0 0 0 ? * 6#3'", "01-01T00:00:00", &["01-15T00:00:00", "02-19T00:00:00"]);
    assert_eq!(schedule("cron: '0 0 0 1 1 ? 2020'").next_fire(None, ms("01-01T00:00:00"), None), None);
}

#[test]
fn a_daily_job_fires_once_on_the_days_when_clocks_change() {
    let daily = "cron: '0 30 2 * * ?', zone: Europe/Berlin";
    assert_firings(daily, "03-27T00:00:00", &["03-27T01:30:00", "03-28T01:00:00", "03-29T00:30:00"]);
    assert_firings(daily, "10-30T00:00:00", &["10-30T00:30:00", "10-31T00:30:00", "11-01T01:30:00"]);
    let hourly = "cron: '0 30 * * * ?', zone: Europe/Berlin";
    assert_firings(hourly, "10-31T00:00:00", &["10-31T00:30:00", "10-31T01:30:00", "10-31T02:30:00"]);
}

#[test]
fn overlaps_and_missed_times_follow_their_settings() {
    let next = |settings: &str, now: &str, ended: Option<&str>| {
        schedule(settings).next_fire(Some(ms("01-01T00:00:00")), ms(now), ended.map(ms)).unwrap()
    };
    for hourly in ["cron: '0 * * * *'", "every: 1 hour"] {
        let late = "01-01T02:30:00";
        assert_eq!(next(hourly, late, Some(late)), ms("01-01T03:00:00"));
        assert!(next(&format!("{hourly}, overlap: queue, missed: skip"), late, Some(late)) <= ms(late));
        assert!(next(hourly, late, None) <= ms(late));
        let skipping = format!("{hourly}, missed: skip");
        assert_eq!(next(&skipping, late, None), ms("01-01T03:00:00"));
        assert_eq!(next(&skipping, "01-01T02:00:05", None), ms("01-01T02:00:00"), "a failover misses nothing");
    }
    assert_eq!(schedule("every: 1 hour").next_fire(None, 5, None), Some(5));
}

#[test]
fn faulty_schedules_are_refused() {
    for (settings, expected) in [
        ("every: 5", "not a duration"),
        ("cron: '61 * * * *'", "not a cron expression"),
        ("cron: '0 0 30 2 *'", "no time that exists"),
        ("cron: '* * * * *', zone: Berlin", "not a time zone"),
        ("cron: '* * * * *', every: 1 sec", "either"),
    ] {
        assert_errors(&check(&with_processor(&format!("schedule: {{ {settings} }}"))), &[expected]);
    }
}
