//! Checks of a live search service, for `restamp doctor`.

use itertools::Itertools;
use serde_json::Value;

use super::{AiSearch, definitions};
use crate::check::Check;
use crate::index::Result;
use crate::model::column::spell;
use crate::model::declaration::Declaration;
use crate::model::layout::{Dataset, Layout};

pub async fn run(index: &AiSearch, declaration: &Declaration) -> Vec<Check> {
    let mut checks = Vec::new();
    for dataset in Dataset::BOTH {
        let layout = Layout::new(dataset, declaration);
        let inspected = async {
            check_fields(index, &layout, &mut checks).await?;
            check_indexers(index, &layout, &mut checks).await
        };
        if let Err(error) = inspected.await {
            let advice =
                format!("{error}. Reading definitions takes the role Search Service Contributor.");
            checks.push(Check::new(
                format!("definitions of {}", index.names.of(dataset)),
                Some(advice),
            ));
        }
    }
    checks
}

async fn check_fields(index: &AiSearch, layout: &Layout, checks: &mut Vec<Check>) -> Result<()> {
    let name = index.names.of(layout.dataset);
    let subject = format!("fields of the search index {name}");
    let Some(live) = index.definition(&index.index_path(layout.dataset)).await? else {
        checks.push(Check::new(
            subject,
            Some("It does not exist. Run `restamp schema --apply`.".into()),
        ));
        return Ok(());
    };
    let gap = definitions::gap(&definitions::index(&index.names, layout), &live);
    let missing = gap.missing.iter().map(|field| spell(&field["name"])).join(", ");
    let missing =
        (!missing.is_empty()).then(|| format!("It lacks {missing}. Run `restamp schema --apply`."));
    checks.push(Check::new(subject, gap.conflict_advice().or(missing)));
    let limits = (!gap.limits.is_empty()).then(|| {
        format!(
            "{}. A search that needs this answers 502 until the index is made anew.",
            gap.limits.join("; ")
        )
    });
    checks.push(Check::new(format!("flags of the search index {name}"), limits).as_warning());
    Ok(())
}

async fn check_indexers(index: &AiSearch, layout: &Layout, checks: &mut Vec<Check>) -> Result<()> {
    let all = index.definition("indexers").await?.unwrap_or_default();
    let feeds_us = |indexer: &&Value| {
        indexer["targetIndexName"] == index.names.of(layout.dataset) && indexer["disabled"] != true
    };
    for indexer in all["value"].as_array().into_iter().flatten().filter(feeds_us) {
        let advice = "It cannot clear a field and can write late, so the promise holds only once it is disabled.";
        checks.push(
            Check::new(format!("indexer {}", spell(&indexer["name"])), Some(advice.into()))
                .as_warning(),
        );
        if layout.dataset == Dataset::Chunks {
            let name = spell(&indexer["dataSourceName"]);
            let source =
                index.definition(&format!("datasources('{name}')")).await?.unwrap_or_default();
            let advice =
                source["container"]["query"].as_str().and_then(|query| unselected(query, layout));
            checks.push(Check::new(format!("data source {name}"), advice));
        }
    }
    Ok(())
}

fn unselected(query: &str, layout: &Layout) -> Option<String> {
    let words = query.split(|c: char| !c.is_alphanumeric() && !"_*".contains(c));
    let selected = words.take_while(|word| !word.eq_ignore_ascii_case("from")).collect_vec();
    let missing =
        definitions::source_columns(layout).filter(|name| !selected.contains(name)).join(", ");
    (!missing.is_empty() && !selected.contains(&"*"))
        .then(|| format!("Its SELECT lacks {missing}. `restamp schema` prints the whole query."))
}
