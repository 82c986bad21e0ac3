//! Made-up text for the demo.

const SUBJECTS: [&str; 8] = [
    "The survey crew",
    "A second sample",
    "The northern culvert",
    "Spring runoff",
    "The access road",
    "Each monitoring well",
    "The tailings pond",
    "A fish ladder",
];
const VERBS: [&str; 6] =
    ["was measured beside", "drains towards", "affects", "was mapped near", "protects", "crosses"];
const OBJECTS: [&str; 8] = [
    "the salmon habitat",
    "a cedar wetland",
    "the gravel terrace",
    "two caribou trails",
    "the lower floodplain",
    "an old rail bed",
    "the estuary",
    "a heron colony",
];

/// One block that makes exactly one chunk, and has the word "watershed" in it.
pub fn block(random: &mut fastrand::Rng) -> String {
    let mut text = format!("Station {} of the watershed study.", random.u32(1..10_000));
    while text.len() < 2_500 {
        let parts =
            [&SUBJECTS[..], &VERBS, &OBJECTS].map(|words| words[random.usize(..words.len())]);
        text = format!("{text} {}.", parts.join(" "));
    }
    text
}
