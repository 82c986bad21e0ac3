//! Document writes: the flag, the token, the guard, and what a body may set.

use restamp::store::Table;

use crate::support::{Fate, Op, TestApp, Value, json, row, text_of};

crate::on_both_stores![
    a_new_row_is_not_flagged_and_is_capped_by_its_project,
    each_copied_field_raises_the_flag_in_the_same_write,
    a_write_that_moves_nothing_costs_no_chunk_work,
    tokens_rise_within_one_millisecond,
    a_lost_guard_rebuilds_on_the_other_writers_row,
    three_losses_answer_409,
    unknown_fields_survive_every_write_and_are_not_shown,
    a_failed_enqueue_only_logs,
    with_no_queue_a_write_warns_once_and_the_sweep_does_the_work,
    inline_mode_walks_without_a_queue,
    no_body_can_set_a_flag_token_mark_or_acl,
    bad_input_is_refused_by_name_and_changes_nothing,
    writes_need_a_writer,
    levels_follow_the_contract,
    the_scan_pages_by_id,
    http_basics_hold,
];

async fn a_new_row_is_not_flagged_and_is_capped_by_its_project(t: TestApp) {
    t.project("closed", &["staff"]).await.ok();
    let capped = t.create("capped", json!({"projectId": "closed"})).await.is(201);
    assert_eq!((&capped["read"], &capped["isPublished"]), (&json!(["staff"]), &json!(false)));
    assert!(!t.state().is_flagged("capped").await);

    let plain = t.post("documents", json!({"displayName": "No project"})).await.is(201);
    assert_eq!((&plain["read"], &plain["projectId"]), (&json!(["staff"]), &Value::Null));
    t.get(&format!("documents/{}", plain["id"].as_str().unwrap())).await.ok();

    t.create("capped", json!({})).await.refused(409, "exists");
    t.create("other", json!({"projectId": "nowhere"})).await.refused(404, "Project");
}

async fn each_copied_field_raises_the_flag_in_the_same_write(t: TestApp) {
    t.load("d", 3, json!({})).await;
    for field in ["typeId", "milestoneId", "projectPhaseId", "documentAuthorTypeId"] {
        let mut enqueue = t.script.hold(Op::Enqueue, 0);
        let edit =
            t.start(move |client| async move { client.edit("d", json!({field: "new"})).await });
        enqueue.reached().await;
        let row = t.state().row("d").await;
        assert!(
            row.get(field) == "new" && row.is("parentFieldsPending"),
            "durable before the enqueue"
        );
        assert_eq!(
            row.text("parentFieldsPendingAt").unwrap().len(),
            "2027-01-15T08:00:00.001Z".len()
        );
        assert_eq!(t.script.calls(Op::WRITE_ROW), 1);
        enqueue.open();
        assert!(edit.await.unwrap().ok().get("parentFieldsPending").is_none());
        assert_eq!(t.script.calls(Op::WriteChunks), 0, "the answer does not wait for the walk");
        assert_eq!(
            json!(t.world.queue.0.lock()[0].0),
            json!({"documentId": "d", "projectId": "p"})
        );

        t.drain().await;

        assert_eq!(t.state().copies("d", field).await, ["new"]);
        let row = t.state().row("d").await;
        assert_eq!(
            (row.get("parentFieldsPending"), &row.0["parentFieldsPendingAt"]),
            (&json!(false), &Value::Null)
        );
        t.script.reset();
    }
}

async fn a_write_that_moves_nothing_costs_no_chunk_work(t: TestApp) {
    t.load("d", 3, json!({})).await;
    t.edit("d", json!({"displayName": "Renamed", "typeId": "A", "milestoneId": null})).await.ok();
    t.settle().await;
    assert!(!t.state().is_flagged("d").await);
    let costs =
        [Op::Enqueue, Op::Heads, Op::WriteChunks, Op::PUSH_CHUNKS].map(|op| t.script.calls(op));
    assert_eq!(costs, [0; 4]);
    assert_eq!(t.find_documents("keywords=renamed").await, ["d"]);
}

async fn tokens_rise_within_one_millisecond(t: TestApp) {
    t.load("d", 1, json!({})).await;
    let mut last = String::new();
    for (app, kind) in [(&t, "B"), (&t, "C"), (&t.another_with_clock_off_by(-60_000), "D")] {
        app.retype("d", kind).await.ok();
        let token = t.state().row("d").await.text("parentFieldsPendingAt").unwrap().to_owned();
        assert!(token > last, "{token} after {last}");
        last = token;
    }
}

async fn a_lost_guard_rebuilds_on_the_other_writers_row(t: TestApp) {
    t.load("d", 2, json!({})).await;
    t.retype("d", "B").await.ok();
    let slow = t.another();
    let mut write = slow.script.hold(Op::WRITE_ROW, 0);
    let edit =
        slow.start(|client| async move { client.edit("d", json!({"description": "late"})).await });
    write.reached().await;
    t.edit("d", json!({"milestoneId": "M"})).await.ok();
    t.drain().await;
    write.open();
    edit.await.unwrap().ok();

    let row = t.state().row("d").await;
    assert_eq!((row.text("milestoneId"), row.text("description")), (Some("M"), Some("late")));
    assert!(!row.is("parentFieldsPending"), "a cleared flag is not written back");
}

async fn three_losses_answer_409(t: TestApp) {
    t.load("d", 1, json!({})).await;
    let gates = [0, 1, 2].map(|passes| t.script.hold(Op::WRITE_ROW, passes));
    let edit = t.start(|client| async move { client.retype("d", "B").await });
    for mut gate in gates {
        gate.reached().await;
        t.state().alter("d", row! {}).await;
        gate.open();
    }
    edit.await.unwrap().refused(409, "another writer");
    assert_eq!(t.script.calls(Op::WRITE_ROW), 3);
    assert_eq!(t.state().row("d").await.get("typeId"), "A");
}

async fn unknown_fields_survive_every_write_and_are_not_shown(t: TestApp) {
    t.load("d", 2, json!({})).await;
    let foreign = json!({"lease": {"until": 1.5}, "list": [null, "x"]});
    t.state().alter("d", row! {"syncOut": foreign}).await;
    t.retype("d", "B").await.ok();
    t.publish("d", false).await.ok();
    t.move_to("d", "q").await.ok();
    t.ingest("d", &text_of("trout", 1)).await.ok();
    t.sweep_to_the_end().await;
    assert_eq!(*t.state().row("d").await.get("syncOut"), foreign);
    assert!(t.get("documents/d").await.ok().get("syncOut").is_none());
}

async fn a_failed_enqueue_only_logs(t: TestApp) {
    t.load("d", 2, json!({})).await;
    t.script.always(Op::Enqueue, Fate::Refuse);
    t.retype("d", "B").await.ok();
    assert_eq!(t.logged("was not enqueued").len(), 1);
    assert_eq!(t.status().await["pending"], 1);
    t.sweep().await;
    assert_eq!(t.count("salmon&and[type]=B").await, 2);
}

async fn with_no_queue_a_write_warns_once_and_the_sweep_does_the_work(t: TestApp) {
    t.load("d", 2, json!({})).await;
    let t = t.another_with(&[("CHUNK_RESTAMP_QUEUE", "")]);
    t.retype("d", "B").await.ok();
    assert_eq!(t.logged("CHUNK_RESTAMP_QUEUE is not set").len(), 1);
    assert_eq!(t.state().copies("d", "typeId").await, ["A"]);
    t.sweep().await;
    assert_eq!(t.state().copies("d", "typeId").await, ["B"]);
}

async fn inline_mode_walks_without_a_queue(t: TestApp) {
    t.load("d", 2, json!({})).await;
    let t = t.another_with(&[("CHUNK_RESTAMP_QUEUE", ""), ("CHUNK_RESTAMP_INLINE", "1")]);
    t.retype("d", "B").await.ok();
    crate::support::eventually("the flag is cleared", || async {
        !t.state().is_flagged("d").await
    })
    .await;
    assert_eq!(t.state().copies("d", "typeId").await, ["B"]);
}

async fn no_body_can_set_a_flag_token_mark_or_acl(t: TestApp) {
    t.load("d", 1, json!({"read": ["staff"]})).await;
    let stable = async || t.state().row("d").await.without_system_fields();
    let before = stable().await;
    let ignored = json!({
        "id": "e", "projectId": "q", "read": ["public"], "ownRead": ["public"], "isPublished": true,
        "isDeleted": true, "eaglePushedAt": 9, "sealedAt": "x", "fileSize": 9, "levelHeldAt": "x",
        "scanStatus": "x", "chunkIngestFailures": 9, "_etag": "x", "_ts": 1,
    });
    t.edit("d", ignored).await.ok();
    t.edit("d", t.get("documents/d").await.ok()).await.ok();
    for name in [
        "parentFieldsPending",
        "parentFieldsPendingAt",
        "parentFieldsToken",
        "parentFieldsDigest",
        "work",
        "vis",
        "movedFromProjectId",
    ] {
        t.edit("d", json!({name: false})).await.refused(400, name);
        t.create("e", json!({name: false})).await.refused(400, name);
    }
    assert_eq!(stable().await, before);
    t.put("projects/p", json!({"work": {}})).await.refused(400, "work");
}

async fn bad_input_is_refused_by_name_and_changes_nothing(t: TestApp) {
    t.load("d", 1, json!({})).await;
    for (body, cause) in [
        (json!({"typeId": 7}), "typeId must be a string"),
        (json!({"typeId": "x".repeat(2_001)}), "longer than"),
        (json!({"typeID": "B"}), "typeID"),
        (json!({"isFeatured": "yes"}), "isFeatured must be true or false"),
        (json!({"isFeatured": null}), "isFeatured"),
        (json!({"datePosted": "01/02/2024"}), "datePosted must be a date"),
        (json!([]), "JSON object"),
    ] {
        t.edit("d", body).await.refused(400, cause);
    }
    for (fields, cause) in [
        (json!({"id": "a/b"}), "must not hold"),
        (json!({"id": "x".repeat(256)}), "255 bytes"),
        (json!({"id": "scan"}), "reserved"),
        (json!({"id": 7}), "id must be a string"),
        (json!({"displayName": " "}), "displayName is required"),
        (json!({"read": "public"}), "read must be a list"),
        (json!({"read": ["compliance"]}), "compliance"),
    ] {
        t.create("e", fields).await.refused(400, cause);
    }
    let path = "/api/documents/d";
    t.send("PUT", path, "{\"typeId\":").await.refused(400, "not valid JSON");
    t.send("PUT", path, b"{\"typeId\":\"\xff\"}".to_vec()).await.refused(400, "UTF-8");
    t.send("PUT", path, "[".repeat(100_000)).await.refused(400, "recursion limit");
    t.send("PUT", path, " ".repeat((10 << 20) + 1)).await.refused(413, "10485760 bytes");
    t.with("content-encoding", "gzip").edit("d", json!({})).await.refused(400, "compressed");
    t.get("documents/%FF").await.refused(400, "UTF-8");
    t.put("projects/new", json!({"read": ["public"]})).await.refused(400, "name is required");
    t.put("documents/d/project", json!({})).await.refused(400, "projectId is required");
    t.retype("missing", "B").await.refused(404, "Document not found");
    assert_eq!(t.script.all_writes(), 0);

    t.send("PUT", path, "\u{feff}{\r\n\"typeId\": \"B\"\r\n}\r\n").await.ok();
}

async fn writes_need_a_writer(t: TestApp) {
    t.load("d", 1, json!({})).await;
    let reader = crate::access::with_key(&t, &["demi-service-read"], None).await;
    for (client, status) in
        [(t.anonymous(), 401), (t.with("x-api-key", "wrong"), 401), (reader, 403)]
    {
        for (method, path) in [
            ("POST", "documents"),
            ("PUT", "documents/d"),
            ("DELETE", "documents/d"),
            ("PUT", "documents/d/level"),
            ("PUT", "documents/d/published"),
            ("PUT", "documents/d/project"),
            ("POST", "documents/d/chunks"),
            ("PUT", "projects/p"),
            ("PUT", "eagle/documents/d"),
            ("PUT", "eagle/projects/p"),
        ] {
            client.send(method, &format!("/api/{path}"), "{}").await.is(status);
        }
    }
    for path in ["status", "documents/scan", "documents/d/chunks"] {
        t.anonymous().get(path).await.is(401);
    }
    assert_eq!(t.script.calls(Op::WRITE_ROW) + t.script.calls(Op::Put(Table::Projects)), 0);
}

async fn levels_follow_the_contract(t: TestApp) {
    t.load("d", 2, json!({})).await;
    let staff = crate::access::with_key(&t, &["staff"], None).await;
    let path = "documents/d/level";
    staff.put(path, json!({"level": 2})).await.refused(403, "sysadmin");
    staff.project("closed", &["staff"]).await.ok();
    staff.move_to("d", "closed").await.refused(403, "sysadmin");
    staff.project("p", &["staff"]).await.refused(403, "sysadmin");
    t.put(path, json!({"level": 0})).await.refused(400, "level must be");

    assert_eq!(t.put(path, json!({"level": 3})).await.ok()["read"], json!(["staff", "idir"]));
    assert_eq!(
        t.state().copies("d", "read").await,
        [json!(["staff", "idir"])],
        "walked before the answer"
    );
    assert_eq!(t.state().copies("d", "isPublished").await, [false]);
    assert!(t.state().row("d").await.get("levelHeldAt").is_string());

    staff.put(path, json!({"level": 4, "confirm": true})).await.refused(400, "reason");
    staff.put(path, json!({"level": 4, "confirm": true, "reason": "approved"})).await.ok();
    assert!(t.state().row("d").await.get("levelHeldAt").is_null());
    assert_eq!(t.anonymous().count("salmon").await, 2, "a widening shows with the answer too");

    t.project("p", &["staff"]).await.ok();
    t.publish("d", true).await.refused(409, "wider than its project");
    assert_eq!(
        t.put("documents/d/published", json!({"isPublished": "no"})).await.ok()["read"],
        json!(["staff"])
    );
    t.project("p", &["public"]).await.ok();
    assert_eq!(
        t.get("documents/d").await.ok()["read"],
        json!(["staff"]),
        "the unpublish outlasts the project's"
    );
    assert_eq!(
        t.put("documents/d/published", json!({"isPublished": "true"})).await.ok()["isPublished"],
        true
    );
}

async fn the_scan_pages_by_id(t: TestApp) {
    for (id, project) in [("e", "p"), ("b", "q"), ("d", "p"), ("a", "p"), ("c", "q"), ("gone", "p")]
    {
        t.create(id, json!({"projectId": project})).await.is(201);
    }
    t.ingest("d", "text").await.ok();
    t.move_to("a", "q").await.ok();
    t.delete("gone").await.ok();
    let scan = async |query: &str| {
        let (mut pages, mut token) = (Vec::new(), String::new());
        loop {
            let answer = t.get(&format!("documents/scan?{query}&continuationToken={token}")).await;
            let next = answer
                .headers
                .get("x-continuation-token")
                .map(|token| token.to_str().unwrap().to_owned());
            pages.push(
                answer
                    .ok()
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|row| row["id"].as_str().unwrap())
                    .collect::<String>(),
            );
            let Some(next) = next else { return pages };
            token = next;
        }
    };
    assert_eq!(scan("pageSize=2").await, ["ab", "cd", "e"]);
    assert_eq!(scan("pageSize=1").await, ["a", "b", "c", "d", "e"]);
    assert_eq!(scan("project=p").await, ["de"]);
    assert_eq!(scan("extracted=true").await, ["d"]);
    assert_eq!(scan("extracted=false&pageSize=1").await, ["a", "b", "c", "e"]);
    t.get("documents/scan?extracted=maybe").await.refused(400, "extracted");
    t.get("documents/scan?continuationToken=!").await.refused(400, "continuationToken");
}

async fn http_basics_hold(t: TestApp) {
    t.load("d", 1, json!({})).await;
    t.get("documents/d/").await.ok();
    t.send("HEAD", "/api/documents/d", "").await.is(200);
    t.get("documents/d?project=p&code=host-key").await.ok();
    t.get("documents/d?project=q").await.is(404);
    t.get("nothing").await.refused(404, "route");
    let description = t.get("openapi.json").await.ok();
    assert_eq!(description["paths"]["/api/documents/{id}"].as_object().unwrap().len(), 3);
    for reference in description.to_string().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(description["components"]["schemas"][name].is_object(), "{name}");
    }
    t.send("PATCH", "/api/documents/d", "").await.refused(405, "method");
    assert_eq!(
        t.with("x-correlation-id", "abc").get("health").await.headers["x-request-id"],
        "abc"
    );

    let allowed = t.with("origin", "http://localhost:4200");
    let headers = allowed.get("search?dataset=Document").await.headers;
    assert_eq!(
        (
            headers["access-control-allow-origin"].to_str().unwrap(),
            headers["x-total-count"].to_str().unwrap()
        ),
        ("http://localhost:4200", "1")
    );
    assert!(
        headers["access-control-expose-headers"]
            .to_str()
            .unwrap()
            .contains("x-continuation-token,x-total-count")
    );
    let preflight = allowed
        .anonymous()
        .with("origin", "http://localhost:4200")
        .with("access-control-request-method", "PUT");
    assert!(preflight.send("OPTIONS", "/api/documents/d", "").await.headers["access-control-allow-methods"].to_str().unwrap().contains("PUT"));
    assert!(
        !t.with("origin", "http://elsewhere.example")
            .get("health")
            .await
            .headers
            .contains_key("access-control-allow-origin")
    );

    t.script.always(Op::Select(Table::Documents), Fate::Vanish);
    let outage = t.get("documents/d").await;
    assert!(outage.headers.contains_key("retry-after"));
    assert_eq!(outage.is(503), json!({"error": "the store is not available"}));
}
