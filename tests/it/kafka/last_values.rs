//! A consumer who keeps the last message of each key is left with the source's rows, or the run stops.

use rowferry_testkit::{Kafka, Store, Topic};

use super::{POSTGRES, SQLITE, assert_in_step, outline};
use crate::fixtures::{new_people, people};
use crate::trail::{capture, trail};

pub fn register(topic: &mut Topic) {
    topic.each("a_first_snapshot_minds_old_messages", POSTGRES, old_messages);
    topic.each("a_removed_topic_is_not_refilled_in_silence", POSTGRES, removed_topic);
    topic.each("a_key_keeps_its_bytes_and_its_partition", POSTGRES, moved_keys);
    topic.each("an_interrupted_snapshot_binds_the_keys", POSTGRES, interrupted_snapshot);
    topic.each("tables_share_no_compacted_topic", POSTGRES, shared_compaction);
    topic.each("only_a_unique_key_is_compacted", SQLITE, named_key);
    topic.each("a_key_is_not_lost_in_silence", POSTGRES, lost_key);
    topic.each("no_ended_key_stays_alive", POSTGRES, ended_keys);
    topic.each("a_trails_fresh_copy_hides_no_delete", POSTGRES, fresh_copy_in_a_trail);
}

fn old_messages(source: &Store) {
    let kafka = Kafka::start();
    let sync = || kafka.catch_up("sync", source, "topic.partitions=1");
    let reset = || kafka.run("reset", source, "").succeeds();
    source.create(&people(&[(1, "Al"), (2, "Bea")]));
    sync().mode("incremental").fails_naming(&["--mode incremental", "complete"]);
    sync().succeeds();
    reset();
    source.sql("DELETE FROM people WHERE id = 1");
    sync().fails_naming(&["topic people", "messages already", "--mode complete"]);
    sync().mode("complete").succeeds();
    sync().mode("complete").succeeds();
    assert_in_step(&kafka, "people", source, "people");
    reset();
    sync().mode("append").succeeds();
    reset();
    sync().args(["--recopy", "people"]).succeeds();
    assert_eq!(outline(&kafka.messages("people")), "r1 r2 t r2 r2 t r2");
}

fn removed_topic(source: &Store) {
    let mut kafka = Kafka::start();
    source.create(&people(&[(1, "Al"), (2, "Bea")]));
    kafka.catch_up("sync", source, "").succeeds();
    kafka.wipe();
    source.insert(&people(&[(3, "Çem")]));
    let sync = || kafka.catch_up("sync", source, "");
    // The first run makes the topic again.
    for _ in 0..2 {
        sync().fails_naming(&["topic people", "lost", "--recopy public.people"]);
    }
    sync().args(["--recopy", "public.people"]).succeeds();
    source.sql("DELETE FROM people WHERE id = 1");
    sync().succeeds();
    assert_in_step(&kafka, "people", source, "people");
}

fn moved_keys(source: &Store) {
    let mut kafka = Kafka::start();
    let sync =
        |kafka: &Kafka, more: &str| kafka.catch_up("sync", source, &format!("schemas.enable=false{more}"));
    source.create(&new_people());
    sync(&kafka, "").succeeds();
    source.sql("DELETE FROM people WHERE id = 2");
    let words = ["keys of people", "--recopy"];
    sync(&kafka, "").args(["--column-type", "id=text"]).fails_naming(&words);
    sync(&kafka, "&partition=3").fails_naming(&words);
    sync(&kafka, "&partition=3").args(["--recopy", "people"]).succeeds();
    let left = kafka.messages("people");
    assert_eq!(left.iter().filter(|message| message["value"]["op"] == "t").count(), 4, "in every partition");
    sync(&kafka, "").args(["--recopy", "people"]).succeeds();

    // The same topic, but with more partitions.
    kafka.wipe();
    kafka.run("copy", source, "topic.partitions=7").succeeds();
    source.sql("DELETE FROM people WHERE id = 3");
    sync(&kafka, "").fails_naming(&["keys of people", "partitions"]);
}

fn interrupted_snapshot(source: &Store) {
    let kafka = Kafka::start();
    let sync = |parameters| kafka.catch_up("sync", source, parameters);
    source.create(&new_people());
    assert_ne!(sync("").env("ROWFERRY_FAILPOINT", "after acknowledgement:2").finish().code, Some(0));
    sync("format=avro").fails_naming(&["keys of people", "--recopy"]);
    sync("").succeeds();
}

fn shared_compaction(source: &Store) {
    let kafka = Kafka::start();
    source.sql("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1)");
    let parameters = "topic=all&schemas.enable=false&topic.config.cleanup.policy=compact";
    kafka.catch_up("sync", source, parameters).succeeds();
    source.sql("CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)");
    kafka.catch_up("sync", source, parameters).fails_naming(&["topic all", "compacted", "{table}"]);
    kafka.run("copy", source, parameters).fails_naming(&["topic all", "compacted", "{table}"]);
    assert_eq!(outline(&kafka.messages("all")), "r1");

    let sync = || kafka.catch_up("sync", source, "topic=kept&topic.partitions=1");
    sync().succeeds();
    source.sql("CREATE TABLE c (id int PRIMARY KEY); INSERT INTO c VALUES (2)");
    sync().succeeds();
    assert_eq!(outline(&kafka.messages("kept")), "r1 r1 r2");
}

fn named_key(source: &Store) {
    let kafka = Kafka::start();
    source.create(&people(&[(1, "Al"), (2, "Al")]));
    kafka.run("copy", source, "topic=by-id.{table}").succeeds();
    kafka.run("copy", source, "topic=by-name.{table}").args(["--key", "name"]).succeeds();
    let policy = |topic: &str| kafka.topics()[topic]["config"]["cleanup.policy"].clone();
    assert_eq!([policy("by-id.people"), policy("by-name.people")], ["compact", "delete"]);
}

fn lost_key(source: &Store) {
    let kafka = Kafka::start();
    source.sql(
        "CREATE TABLE pairs (a int, b int, PRIMARY KEY (a, b));
         CREATE TABLE late (id int PRIMARY KEY DEFERRABLE); ALTER TABLE late REPLICA IDENTITY FULL",
    );
    let sync = |table| kafka.catch_up("sync", source, "").args(["--table", table]);
    sync("pairs").args(["--exclude-column", "b"]).fails_naming(&["pairs", "key", "left out"]);
    sync("late").succeeds().naming(&["late", "no key"]);
}

fn ended_keys(source: &Store) {
    let kafka = Kafka::start();
    let sync = || kafka.catch_up("sync", source, "topic.partitions=1");
    source.sql(
        "CREATE TABLE notes (id float8 PRIMARY KEY, body text); ALTER TABLE notes REPLICA IDENTITY FULL;
         INSERT INTO notes VALUES (0, 'zero'), (1, 'short')",
    );
    sync().succeeds();
    source.sql(
        "UPDATE notes SET id = '-0' WHERE id = 0; UPDATE notes SET body = repeat('x', 1000000) WHERE id = 1;
         DELETE FROM notes WHERE id = 1",
    );
    sync().args(["--on-error", "skip-row"]).finish().exited(3);
    assert_eq!(kafka.rows("notes", &["body".to_owned()]).cells, [["zero"]]);
}

fn fresh_copy_in_a_trail(source: &Store) {
    let kafka = Kafka::start();
    let deliver = || {
        capture(source).args(["--snapshot"]).succeeds();
        kafka.run_from("deliver", &trail(source), "topic.partitions=1").args(["--until-idle"])
    };
    source.create(&people(&[(1, "Al"), (2, "Bea")]));
    deliver().succeeds();
    source.sql("ALTER TABLE people ADD luck float8 DEFAULT random(); DELETE FROM people WHERE id = 1");
    for _ in 0..2 {
        deliver().fails_naming(&["copied afresh", "--recopy public.people"]);
    }
    assert_eq!(outline(&kafka.messages("people")), "r1 r2");
    deliver().args(["--recopy", "public.people"]).succeeds();
    source.sql("DELETE FROM people");
    deliver().succeeds();
    assert_eq!(outline(&kafka.messages("people")), "r1 r2 t r2 d2 -2");
}
