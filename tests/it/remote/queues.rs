//! The Storage Queue. `hosted` runs it against Azurite.

use std::time::Duration;

use restamp::queue::{Account, Queue, storage};

#[test]
fn connection_strings_name_the_queue_endpoint() {
    for (text, endpoint) in [
        ("UseDevelopmentStorage=true", "http://127.0.0.1:10001/devstoreaccount1"),
        (
            "DefaultEndpointsProtocol=https;AccountName=acme;AccountKey=a2V5;EndpointSuffix=example.test",
            "https://acme.queue.example.test/",
        ),
        (
            " queueendpoint = http://127.0.0.1:1/x ; SharedAccessSignature=sv=1&sig=a;",
            "http://127.0.0.1:1/x",
        ),
    ] {
        assert_eq!(Account::from_connection_string(text).unwrap().endpoint.as_str(), endpoint);
    }
    let error = Account::from_connection_string("AccountKey=secret").err().unwrap().to_string();
    assert!(error.contains("AccountName") && !error.contains("secret"));
}

#[tokio::test]
async fn a_dead_queue_fails_without_quoting_its_signature() {
    let closed = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
    let account = Account::from_connection_string(&format!(
        "QueueEndpoint=http://{closed}/x;SharedAccessSignature=sig=hush"
    ))
    .unwrap();
    let message = serde_json::from_str(r#"{"documentId":"d"}"#).unwrap();
    let error = storage::StorageQueue::new(&account, "q")
        .unwrap()
        .send(&message, Duration::ZERO)
        .await
        .unwrap_err();
    assert!(!format!("{error:?}").contains("hush"));
}
