-- Every write takes the next number. It is the row's etag and its place in the change feed.
CREATE TABLE sequence (last INTEGER NOT NULL);
INSERT INTO sequence VALUES (0);

CREATE TABLE rows (
    tbl TEXT NOT NULL,
    id TEXT NOT NULL,
    part TEXT NOT NULL,
    seq INTEGER NOT NULL,
    body TEXT NOT NULL,
    eagle_id TEXT AS (body ->> '$.eagleId'),
    hiding INTEGER AS (body ->> '$.work.state' = 'hiding'),
    unfinished INTEGER AS (
        body -> '$.parentFieldsPending' = 'true' OR body ->> '$.work.state' IS NOT NULL
    ),
    UNIQUE (tbl, id, part)
);
CREATE INDEX rows_by_seq ON rows (tbl, seq);
CREATE INDEX rows_by_partition ON rows (tbl, part, id);
CREATE INDEX rows_by_eagle_id ON rows (tbl, eagle_id) WHERE eagle_id IS NOT NULL;
CREATE INDEX rows_hiding ON rows (tbl, id) WHERE hiding;
CREATE INDEX rows_unfinished ON rows (tbl, id) WHERE unfinished;

CREATE TABLE chunks (
    number INTEGER PRIMARY KEY,
    document_id TEXT NOT NULL,
    id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    head TEXT NOT NULL,
    UNIQUE (document_id, id)
);
CREATE INDEX chunks_by_seq ON chunks (seq);

-- Apart from the heads, so that a re-stamp neither reads nor rewrites the text.
CREATE TABLE texts (
    number INTEGER PRIMARY KEY REFERENCES chunks ON DELETE CASCADE,
    content TEXT
);
