-- Written by `python -m vagus.store.migrations`.
CREATE TABLE alembic_version (
    version_num VARCHAR(32) NOT NULL,
    CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
-- Running upgrade  -> 0001
CREATE TABLE runs (
    id TEXT NOT NULL,
    caller TEXT NOT NULL,
    kind TEXT NOT NULL,
    title TEXT NOT NULL,
    parent TEXT,
    brief TEXT NOT NULL,
    status TEXT NOT NULL,
    usage TEXT NOT NULL,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    length INTEGER NOT NULL,
    holder TEXT,
    PRIMARY KEY (id)
);
CREATE INDEX runs_by_parent ON runs (parent, created, id);
CREATE INDEX runs_by_caller ON runs (caller, parent, created, id);
CREATE INDEX runs_by_status ON runs (status, parent, created, id);
CREATE TABLE events (
    run TEXT NOT NULL,
    seq INTEGER NOT NULL,
    time INTEGER NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (run, seq),
    FOREIGN KEY(run) REFERENCES runs (id)
);
CREATE TABLE orders (
    run TEXT NOT NULL,
    number INTEGER NOT NULL,
    body TEXT,
    placed INTEGER NOT NULL,
    taken INTEGER,
    PRIMARY KEY (run, number),
    FOREIGN KEY(run) REFERENCES runs (id)
);
CREATE TABLE audit (
    seq INTEGER NOT NULL,
    time INTEGER NOT NULL,
    concludes INTEGER,
    caller TEXT,
    kind TEXT,
    tool TEXT,
    arguments TEXT,
    decision TEXT,
    rule TEXT,
    approved_by TEXT,
    run TEXT,
    outcome TEXT,
    hash TEXT NOT NULL,
    PRIMARY KEY (seq)
);
CREATE INDEX audit_by_concludes ON audit (concludes) WHERE concludes IS NOT NULL;
CREATE INDEX audit_by_run ON audit (run) WHERE run IS NOT NULL;
CREATE TABLE audit_head (
    seq INTEGER NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO audit_head (seq, hash) VALUES (0, '');
CREATE TABLE approvals (
    caller TEXT NOT NULL,
    server TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    created INTEGER NOT NULL,
    PRIMARY KEY (caller, server, kind, name)
);
CREATE TABLE definitions (
    server TEXT NOT NULL,
    name TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    definition TEXT NOT NULL,
    accepted INTEGER NOT NULL,
    PRIMARY KEY (server, name)
);
CREATE TABLE api_keys (
    name TEXT NOT NULL,
    hash TEXT NOT NULL,
    member_of TEXT NOT NULL,
    created INTEGER NOT NULL,
    PRIMARY KEY (name),
    UNIQUE (hash)
);
CREATE TABLE tickets (
    digest TEXT NOT NULL,
    expires INTEGER NOT NULL,
    PRIMARY KEY (digest)
);
CREATE INDEX tickets_by_expiry ON tickets (expires);
INSERT INTO alembic_version (version_num) VALUES ('0001') RETURNING version_num;
-- Running upgrade 0001 -> 0002
CREATE INDEX ix_events_undo ON events (run) WHERE substr(event, 1, 20) = '{"type":"undo_begun"';
CREATE TABLE replies (
    digest TEXT NOT NULL,
    request TEXT NOT NULL,
    status BIGINT,
    body TEXT DEFAULT '' NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (digest)
);
CREATE INDEX ix_replies_expires ON replies (expires);
ALTER TABLE api_keys ADD COLUMN expires BIGINT;
ALTER TABLE api_keys ADD COLUMN old_hash TEXT;
ALTER TABLE api_keys ADD COLUMN old_expires BIGINT;
CREATE INDEX api_keys_by_old_hash ON api_keys (old_hash);
CREATE TABLE revocations (
    name TEXT NOT NULL,
    revoked BIGINT NOT NULL,
    restored BIGINT,
    PRIMARY KEY (name)
);
CREATE TABLE held_calls (
    id TEXT NOT NULL,
    caller TEXT NOT NULL,
    holder TEXT,
    expires BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE vault_head (
    id INTEGER NOT NULL,
    key_id TEXT DEFAULT '' NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE vault (
    name TEXT NOT NULL,
    owner TEXT NOT NULL,
    topic TEXT NOT NULL,
    key_id TEXT NOT NULL,
    sealed TEXT NOT NULL,
    expires BIGINT,
    PRIMARY KEY (name)
);
CREATE INDEX vault_by_owner ON vault (owner);
CREATE INDEX vault_by_expiry ON vault (expires);
CREATE TABLE accounts (
    caller TEXT NOT NULL,
    server TEXT NOT NULL,
    target TEXT DEFAULT '' NOT NULL,
    linked BIGINT,
    rejection TEXT DEFAULT '' NOT NULL,
    seq BIGINT DEFAULT '0' NOT NULL,
    PRIMARY KEY (caller, server)
);
CREATE INDEX accounts_by_seq ON accounts (seq);
CREATE TABLE sign_ins (
    id TEXT NOT NULL,
    caller TEXT NOT NULL,
    body TEXT NOT NULL,
    digest TEXT NOT NULL,
    sealed TEXT NOT NULL,
    created BIGINT NOT NULL,
    renewed BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    leased_until BIGINT NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX ix_sign_ins_caller ON sign_ins (caller);
CREATE INDEX ix_sign_ins_expires ON sign_ins (expires);
CREATE TABLE access_tokens (
    digest TEXT NOT NULL,
    sign_in TEXT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (digest)
);
CREATE INDEX ix_access_tokens_expires ON access_tokens (expires);
CREATE TABLE pending_sign_ins (
    digest TEXT NOT NULL,
    body TEXT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (digest)
);
CREATE INDEX ix_pending_sign_ins_expires ON pending_sign_ins (expires);
CREATE TABLE schedules (
    cluster TEXT NOT NULL,
    name TEXT NOT NULL,
    cron TEXT DEFAULT '' NOT NULL,
    job TEXT DEFAULT '{}' NOT NULL,
    due BIGINT,
    fired BIGINT,
    run TEXT DEFAULT '' NOT NULL,
    problem TEXT DEFAULT '' NOT NULL,
    PRIMARY KEY (cluster, name)
);
ALTER TABLE audit ADD COLUMN context TEXT;
ALTER TABLE audit ADD COLUMN seal TEXT;
ALTER TABLE audit ADD COLUMN ties TEXT;
ALTER TABLE audit ADD COLUMN chain BIGINT DEFAULT '0' NOT NULL;
ALTER TABLE audit_head ADD COLUMN chain BIGINT DEFAULT '0' NOT NULL;
CREATE TABLE cursors (
    name TEXT NOT NULL,
    seq BIGINT NOT NULL,
    PRIMARY KEY (name)
);
CREATE TABLE settings (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (kind, name)
);
CREATE TABLE usage_days (
    day TEXT NOT NULL,
    caller TEXT NOT NULL,
    member_of TEXT NOT NULL,
    server TEXT NOT NULL,
    model TEXT NOT NULL,
    display TEXT NOT NULL,
    calls BIGINT NOT NULL,
    refused BIGINT NOT NULL,
    requests BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    nanodollars BIGINT NOT NULL,
    unpriced BIGINT NOT NULL,
    PRIMARY KEY (day, caller, member_of, server, model)
);
CREATE TABLE presence (
    replica TEXT NOT NULL,
    report TEXT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (replica)
);
UPDATE alembic_version SET version_num='0002' WHERE alembic_version.version_num = '0001';
