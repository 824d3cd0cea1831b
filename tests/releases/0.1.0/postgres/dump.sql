SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_table_access_method = heap;

CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);

CREATE TABLE public.aliases (
    run_id bigint NOT NULL,
    name text NOT NULL,
    model text NOT NULL
);

CREATE TABLE public.evaluations (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    model text NOT NULL,
    requested boolean NOT NULL,
    final boolean NOT NULL,
    answered bigint NOT NULL,
    created_at timestamp without time zone NOT NULL,
    closed_at timestamp without time zone
);

CREATE SEQUENCE public.evaluations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.evaluations_id_seq OWNED BY public.evaluations.id;

CREATE TABLE public.evaluators (
    run_id bigint NOT NULL,
    site text NOT NULL
);

CREATE TABLE public.events (
    id bigint NOT NULL,
    run_id bigint,
    run text,
    at timestamp without time zone NOT NULL,
    actor text NOT NULL,
    kind text NOT NULL,
    detail json NOT NULL
);

CREATE SEQUENCE public.events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.events_id_seq OWNED BY public.events.id;

CREATE TABLE public.installation (
    id text NOT NULL
);

CREATE TABLE public.invitations (
    run_id bigint NOT NULL,
    round bigint NOT NULL,
    site text NOT NULL
);

CREATE TABLE public.jobs (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    round bigint NOT NULL,
    stage text NOT NULL,
    shard bigint NOT NULL,
    device text NOT NULL,
    attempts bigint NOT NULL,
    fence text,
    worker text,
    error text,
    done boolean NOT NULL,
    output text,
    output_size bigint NOT NULL,
    available_at timestamp without time zone NOT NULL,
    announced_at timestamp without time zone,
    claimed_at timestamp without time zone
);

CREATE SEQUENCE public.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.jobs_id_seq OWNED BY public.jobs.id;

CREATE TABLE public.models (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    name text NOT NULL,
    parent text,
    round bigint,
    site text,
    origin json,
    in_lineage boolean NOT NULL,
    sha256 text NOT NULL,
    size bigint NOT NULL,
    blob text,
    state json,
    state_blob text,
    state_size bigint NOT NULL,
    reports bigint NOT NULL,
    tally json NOT NULL,
    score double precision,
    created_at timestamp without time zone NOT NULL
);

CREATE SEQUENCE public.models_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.models_id_seq OWNED BY public.models.id;

CREATE TABLE public.parts (
    run_id bigint NOT NULL,
    target text NOT NULL,
    number bigint NOT NULL,
    sha256 text NOT NULL,
    size bigint NOT NULL,
    blob text NOT NULL
);

CREATE TABLE public.reports (
    task_id bigint NOT NULL,
    run_id bigint NOT NULL,
    model text NOT NULL,
    site text NOT NULL,
    replaced boolean NOT NULL,
    examples bigint NOT NULL,
    metrics json NOT NULL,
    extras json NOT NULL,
    CONSTRAINT ck_reports_examples CHECK ((examples > 0))
);

CREATE TABLE public.rounds (
    run_id bigint NOT NULL,
    number bigint NOT NULL,
    state text NOT NULL,
    overdue boolean NOT NULL,
    rounds bigint NOT NULL,
    updates_per_round bigint NOT NULL,
    min_updates bigint NOT NULL,
    deadline double precision,
    grace double precision,
    config json NOT NULL,
    draws bigint NOT NULL,
    invited bigint NOT NULL,
    joined bigint NOT NULL,
    accepted bigint NOT NULL,
    rejections json NOT NULL,
    tally json NOT NULL,
    bytes_uploaded bigint NOT NULL,
    bytes_downloaded bigint NOT NULL,
    base text,
    shards bigint NOT NULL,
    device text,
    measurements json NOT NULL,
    model text,
    reason text,
    verification json,
    run_state text,
    completed_rounds bigint,
    opened_at timestamp without time zone NOT NULL,
    deadline_at timestamp without time zone,
    grace_at timestamp without time zone,
    closed_at timestamp without time zone,
    claimed_at timestamp without time zone,
    ended_at timestamp without time zone,
    CONSTRAINT ck_rounds_quorum CHECK ((accepted <= updates_per_round))
);

CREATE TABLE public.runs (
    id bigint NOT NULL,
    name text NOT NULL,
    state text NOT NULL,
    reason text,
    spec json NOT NULL,
    layout json,
    revision text NOT NULL,
    round_limit bigint NOT NULL,
    completed_rounds bigint NOT NULL,
    opened_rounds bigint NOT NULL,
    ended_rounds bigint NOT NULL,
    versions bigint NOT NULL,
    latest text,
    best text,
    epsilon double precision,
    evaluators bigint NOT NULL,
    contract_counts json NOT NULL,
    rejections json NOT NULL,
    bytes_uploaded bigint NOT NULL,
    bytes_downloaded bigint NOT NULL,
    created_at timestamp without time zone NOT NULL,
    started_at timestamp without time zone,
    paused_at timestamp without time zone,
    finish_by timestamp without time zone,
    ended_at timestamp without time zone
);

CREATE SEQUENCE public.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.runs_id_seq OWNED BY public.runs.id;

CREATE TABLE public.sites (
    id bigint NOT NULL,
    name text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    last_seen_at timestamp without time zone
);

CREATE SEQUENCE public.sites_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.sites_id_seq OWNED BY public.sites.id;

CREATE TABLE public.tasks (
    id bigint NOT NULL,
    uid text NOT NULL,
    run_id bigint NOT NULL,
    site text NOT NULL,
    kind text NOT NULL,
    state text NOT NULL,
    round bigint,
    evaluation_id bigint,
    model text NOT NULL,
    completed_rounds bigint NOT NULL,
    last_counted text,
    last_accepted text,
    progress json,
    failure json,
    rejection json,
    created_at timestamp without time zone NOT NULL,
    failed_at timestamp without time zone,
    ended_at timestamp without time zone
);

CREATE SEQUENCE public.tasks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.tasks_id_seq OWNED BY public.tasks.id;

CREATE TABLE public.tokens (
    id bigint NOT NULL,
    name text NOT NULL,
    role text NOT NULL,
    site text,
    digest text NOT NULL,
    issued_at timestamp without time zone NOT NULL,
    expires_at timestamp without time zone,
    revoked_at timestamp without time zone,
    CONSTRAINT ck_tokens_site_role CHECK (((role = 'site'::text) = (site IS NOT NULL)))
);

CREATE SEQUENCE public.tokens_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.tokens_id_seq OWNED BY public.tokens.id;

CREATE TABLE public.updates (
    task_id bigint NOT NULL,
    run_id bigint NOT NULL,
    round bigint NOT NULL,
    site text NOT NULL,
    base text NOT NULL,
    staleness bigint NOT NULL,
    examples bigint NOT NULL,
    delta boolean NOT NULL,
    share boolean NOT NULL,
    sha256 text NOT NULL,
    size bigint NOT NULL,
    blob text,
    weight double precision,
    metrics json NOT NULL,
    extras json NOT NULL,
    CONSTRAINT ck_updates_examples CHECK ((examples > 0))
);

CREATE TABLE public.workers (
    id bigint NOT NULL,
    name text NOT NULL,
    host text NOT NULL,
    device text NOT NULL,
    hardware text NOT NULL,
    jobs_done bigint NOT NULL,
    job_seconds double precision NOT NULL,
    bytes_written bigint NOT NULL,
    started_at timestamp without time zone NOT NULL,
    last_seen_at timestamp without time zone NOT NULL
);

CREATE SEQUENCE public.workers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.workers_id_seq OWNED BY public.workers.id;

ALTER TABLE ONLY public.evaluations ALTER COLUMN id SET DEFAULT nextval('public.evaluations_id_seq'::regclass);

ALTER TABLE ONLY public.events ALTER COLUMN id SET DEFAULT nextval('public.events_id_seq'::regclass);

ALTER TABLE ONLY public.jobs ALTER COLUMN id SET DEFAULT nextval('public.jobs_id_seq'::regclass);

ALTER TABLE ONLY public.models ALTER COLUMN id SET DEFAULT nextval('public.models_id_seq'::regclass);

ALTER TABLE ONLY public.runs ALTER COLUMN id SET DEFAULT nextval('public.runs_id_seq'::regclass);

ALTER TABLE ONLY public.sites ALTER COLUMN id SET DEFAULT nextval('public.sites_id_seq'::regclass);

ALTER TABLE ONLY public.tasks ALTER COLUMN id SET DEFAULT nextval('public.tasks_id_seq'::regclass);

ALTER TABLE ONLY public.tokens ALTER COLUMN id SET DEFAULT nextval('public.tokens_id_seq'::regclass);

ALTER TABLE ONLY public.workers ALTER COLUMN id SET DEFAULT nextval('public.workers_id_seq'::regclass);

COPY public.alembic_version (version_num) FROM stdin;
0001
\.

COPY public.aliases (run_id, name, model) FROM stdin;
1	production	v1
\.

COPY public.evaluations (id, run_id, model, requested, final, answered, created_at, closed_at) FROM stdin;
1	1	v1	f	f	2	2026-12-26 05:26:00.814325	2026-12-26 05:26:01.284124
2	1	v2	f	t	2	2026-12-26 05:26:01.285767	2026-12-26 05:26:01.66568
3	1	local-a-2	f	t	2	2026-12-26 05:26:01.416234	2026-12-26 05:26:01.665715
4	10	v1	f	f	2	2026-12-26 05:26:08.051595	2026-12-26 05:26:08.276079
5	10	v2	f	t	1	2026-12-26 05:26:08.278382	\N
6	18	v1	f	t	2	2026-12-26 05:26:10.269811	\N
\.

COPY public.evaluators (run_id, site) FROM stdin;
1	a
1	b
10	a
10	b
18	a
18	b
\.

COPY public.events (id, run_id, run, at, actor, kind, detail) FROM stdin;
1	\N	\N	2026-12-26 05:25:52.783689	admin	sites.enrolled	{"count": 5, "names": ["a", "b", "c", "d", "e"]}
2	\N	\N	2026-12-26 05:25:59.060868	admin	token.created	{"name": "lead", "role": "admin", "site": null}
3	\N	\N	2026-12-26 05:25:59.093198	admin	token.created	{"name": "grafana", "role": "viewer", "site": null}
4	\N	\N	2026-12-26 05:25:59.120295	admin	token.created	{"name": "spare", "role": "site", "site": "a"}
5	\N	\N	2026-12-26 05:25:59.14101	admin	token.created	{"name": "revoked", "role": "admin", "site": null}
6	\N	\N	2026-12-26 05:25:59.162721	admin	token.created	{"name": "expired", "role": "admin", "site": null}
7	\N	\N	2026-12-26 05:25:59.185271	admin	token.created	{"name": "rotated", "role": "viewer", "site": null}
8	\N	\N	2026-12-26 05:25:59.218254	admin	token.rotated	{"name": "rotated"}
9	\N	\N	2026-12-26 05:25:59.249544	admin	token.revoked	{"name": "revoked"}
10	1	finished	2026-12-26 05:25:59.319709	admin	run.created	{}
11	1	finished	2026-12-26 05:25:59.417697	admin	model.added	{"model": "v0", "sha256": "2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef", "origin": null}
12	1	finished	2026-12-26 05:25:59.472986	admin	run.started	{}
13	1	finished	2026-12-26 05:25:59.504739	admin	round.opened	{"round": 1}
14	1	finished	2026-12-26 05:25:59.820557	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65"}
15	1	finished	2026-12-26 05:25:59.965039	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b"}
16	1	finished	2026-12-26 05:25:59.978462	site:b	round.closed	{"round": 1, "accepted": 2}
17	1	finished	2026-12-26 05:26:00.809606	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76"}
18	1	finished	2026-12-26 05:26:00.835308	fedmill	round.opened	{"round": 2}
19	1	finished	2026-12-26 05:26:00.930661	site:a	report.accepted	{"model": "v1", "site": "a"}
20	1	finished	2026-12-26 05:26:01.003551	site:b	report.accepted	{"model": "v1", "site": "b"}
21	1	finished	2026-12-26 05:26:01.012062	site:b	best.changed	{"model": "v1"}
22	1	finished	2026-12-26 05:26:01.119456	site:a	update.accepted	{"round": 2, "site": "a", "sha256": "feeeeb8fa231a1c943c5b74de3d236dba1dc199fb6e84df3ef38fba8609e0268"}
23	1	finished	2026-12-26 05:26:01.200617	site:b	update.accepted	{"round": 2, "site": "b", "sha256": "61673f56062716ba319b6c224b1671594ca1c47ea6c48ea8f1ce7ab79d70f467"}
24	1	finished	2026-12-26 05:26:01.207211	site:b	round.closed	{"round": 2, "accepted": 2}
25	1	finished	2026-12-26 05:26:01.282525	fedmill	round.completed	{"round": 2, "model": "v2", "sha256": "ebf14abb7321ba3adf7f338aa0779e29f91c4747addb10514a859ca483473639"}
26	1	finished	2026-12-26 05:26:01.41411	fedmill	model.added	{"model": "local-a-2", "sha256": "ca8112deed5f93376fa6e8f31fa804567901fb8420b72073ddf8f2b50cec8615", "site": "a"}
27	1	finished	2026-12-26 05:26:01.453147	site:a	report.accepted	{"model": "v2", "site": "a"}
28	1	finished	2026-12-26 05:26:01.506508	site:b	report.accepted	{"model": "v2", "site": "b"}
29	1	finished	2026-12-26 05:26:01.511469	site:b	best.changed	{"model": "v2"}
30	1	finished	2026-12-26 05:26:01.593885	site:a	report.accepted	{"model": "local-a-2", "site": "a"}
31	1	finished	2026-12-26 05:26:01.647288	site:b	report.accepted	{"model": "local-a-2", "site": "b"}
32	1	finished	2026-12-26 05:26:01.680593	site:b	run.finished	{"reason": null}
33	1	finished	2026-12-26 05:26:01.710035	admin	alias.set	{"alias": "production", "model": "v1"}
34	1	finished	2026-12-26 05:26:01.738634	admin	verification.requested	{"round": 2}
35	1	finished	2026-12-26 05:26:01.821912	fedmill	verification.confirmed	{"round": 2, "sha256": "ebf14abb7321ba3adf7f338aa0779e29f91c4747addb10514a859ca483473639", "reason": null}
36	2	cancelled	2026-12-26 05:26:01.892768	admin	run.created	{}
37	2	cancelled	2026-12-26 05:26:01.913454	admin	model.added	{"model": "v0", "sha256": "2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76", "origin": {"run": "finished", "model": "v1"}}
38	2	cancelled	2026-12-26 05:26:01.930943	admin	run.started	{}
39	2	cancelled	2026-12-26 05:26:01.937221	admin	round.opened	{"round": 1}
40	2	cancelled	2026-12-26 05:26:02.012461	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "d7aa31bc9225e4e01942aac8a25beca1f32b27a7fae24c45f6b6420b3d97950e"}
41	2	cancelled	2026-12-26 05:26:02.065946	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "38ecc8bcb13161f4ee00c8b1dce3e25d45723c7010db0d998fd3dd10ac443a66"}
42	2	cancelled	2026-12-26 05:26:02.072236	site:b	round.closed	{"round": 1, "accepted": 2}
43	2	cancelled	2026-12-26 05:26:02.160687	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "eca0d120ef8b19c170ccabfa0a4bddad53b836807d71be8b7c811ddbbee30bf1"}
44	2	cancelled	2026-12-26 05:26:02.21197	fedmill	round.opened	{"round": 2}
45	2	cancelled	2026-12-26 05:26:02.284854	site:a	update.accepted	{"round": 2, "site": "a", "sha256": "d02f907539135f59a33e2c863f1da0dc1d6a03bfadd3671af8f16223eedc701d"}
46	2	cancelled	2026-12-26 05:26:02.34811	site:b	update.accepted	{"round": 2, "site": "b", "sha256": "a1e4c072723495a9ab91a8ec6055ed3576c1054de65faa46b51cfec7e67b7b78"}
47	2	cancelled	2026-12-26 05:26:02.35298	site:b	round.closed	{"round": 2, "accepted": 2}
48	2	cancelled	2026-12-26 05:26:02.42833	fedmill	round.completed	{"round": 2, "model": "v2", "sha256": "32bf9e3b1ee094ce6673e22d5e24b8f420656fee81637f1237fd18e24b197a7f"}
49	2	cancelled	2026-12-26 05:26:02.447655	fedmill	model.pruned	{"model": "v1"}
50	2	cancelled	2026-12-26 05:26:02.453459	fedmill	round.opened	{"round": 3}
51	2	cancelled	2026-12-26 05:26:02.522139	site:a	update.accepted	{"round": 3, "site": "a", "sha256": "95706adb91d0887e8709eccbf1c7bb299813c54640b9aae4a7446f6fd8b9f6da"}
52	2	cancelled	2026-12-26 05:26:02.546148	admin	round.failed	{"round": 3, "reason": "the run was cancelled"}
53	2	cancelled	2026-12-26 05:26:02.573162	admin	run.cancelled	{"reason": null}
54	\N	deleted	2026-12-26 05:26:02.595807	admin	run.created	{}
55	\N	deleted	2026-12-26 05:26:02.620223	admin	model.added	{"model": "v0", "sha256": "2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef", "origin": null}
56	\N	deleted	2026-12-26 05:26:02.646307	admin	run.deleted	{}
57	4	rolled-back	2026-12-26 05:26:02.659679	admin	run.created	{}
58	4	rolled-back	2026-12-26 05:26:02.679758	admin	model.added	{"model": "v0", "sha256": "2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef", "origin": null}
59	4	rolled-back	2026-12-26 05:26:02.696175	admin	run.started	{}
60	4	rolled-back	2026-12-26 05:26:02.701005	admin	round.opened	{"round": 1}
61	4	rolled-back	2026-12-26 05:26:02.775001	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65"}
62	4	rolled-back	2026-12-26 05:26:02.811723	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b"}
63	4	rolled-back	2026-12-26 05:26:02.816099	site:b	round.closed	{"round": 1, "accepted": 2}
66	4	rolled-back	2026-12-26 05:26:02.939895	site:a	update.accepted	{"round": 2, "site": "a", "sha256": "feeeeb8fa231a1c943c5b74de3d236dba1dc199fb6e84df3ef38fba8609e0268"}
67	4	rolled-back	2026-12-26 05:26:02.985861	site:b	update.accepted	{"round": 2, "site": "b", "sha256": "61673f56062716ba319b6c224b1671594ca1c47ea6c48ea8f1ce7ab79d70f467"}
68	4	rolled-back	2026-12-26 05:26:02.990737	site:b	round.closed	{"round": 2, "accepted": 2}
71	4	rolled-back	2026-12-26 05:26:03.083901	admin	run.paused	{"reason": null}
72	4	rolled-back	2026-12-26 05:26:03.10387	admin	round.failed	{"round": 3, "reason": "the run was rolled back to v1"}
73	4	rolled-back	2026-12-26 05:26:03.107563	admin	run.rolled_back	{"model": "v1", "previous": "v2"}
74	5	adam	2026-12-26 05:26:03.12944	admin	run.created	{}
75	5	adam	2026-12-26 05:26:03.147795	admin	model.added	{"model": "v0", "sha256": "2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef", "origin": null}
76	5	adam	2026-12-26 05:26:03.16561	admin	run.started	{}
77	5	adam	2026-12-26 05:26:03.170855	admin	round.opened	{"round": 1}
78	5	adam	2026-12-26 05:26:03.23293	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65"}
79	5	adam	2026-12-26 05:26:03.284863	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b"}
80	5	adam	2026-12-26 05:26:03.336568	site:c	update.accepted	{"round": 1, "site": "c", "sha256": "280ef2f5127dbbc6466b5ceab705dae485d417ed70d12e587b3881b234114652"}
81	5	adam	2026-12-26 05:26:03.35308	site:c	round.closed	{"round": 1, "accepted": 3}
84	5	adam	2026-12-26 05:26:03.513292	site:a	update.accepted	{"round": 2, "site": "a", "sha256": "9f240363ba52b7749a3e8fde068b0f8fe89303e2e2fc11bf4d3037b7edbac81a"}
85	5	adam	2026-12-26 05:26:03.570464	site:b	update.rejected	{"round": 2, "model": "v1", "site": "b", "code": "tensor_mismatch", "detail": "tensor 'w' has shape [1]; the model's is [2, 3]"}
86	5	adam	2026-12-26 05:26:03.600443	site:c	task.failed	{"round": 2, "model": "v1", "site": "c", "reason": "no column 'age'", "field": "age"}
87	6	private	2026-12-26 05:26:05.067691	admin	run.created	{}
88	6	private	2026-12-26 05:26:05.083608	admin	model.added	{"model": "v0", "sha256": "53544976e181ea8844bc6b231d2ec6d2f2a4e21adb6400e993dceca3ee869a02", "origin": null}
89	6	private	2026-12-26 05:26:05.098676	admin	run.started	{}
90	6	private	2026-12-26 05:26:05.103079	admin	round.opened	{"round": 1}
91	6	private	2026-12-26 05:26:05.16391	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "d7d18f3e2257382bf46c309355403ed5bd3afe4e5d261c22a9f47e67d90b6e17"}
92	6	private	2026-12-26 05:26:05.213676	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "da79f148f624ba11be232b907740edacbcd3a261f3b3b028f9d6b36ce97c1a5b"}
93	6	private	2026-12-26 05:26:05.218318	site:b	round.closed	{"round": 1, "accepted": 2}
96	6	private	2026-12-26 05:26:07.430927	site:a	update.accepted	{"round": 2, "site": "a", "sha256": "e8f12daa12ee664446058c1d6fd05f1692a36d3f0241ed0cb6f8c169a2b0296e"}
97	7	async	2026-12-26 05:26:07.443047	admin	run.created	{}
98	7	async	2026-12-26 05:26:07.457875	admin	model.added	{"model": "v0", "sha256": "2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef", "origin": null}
99	7	async	2026-12-26 05:26:07.470732	admin	run.started	{}
100	7	async	2026-12-26 05:26:07.474749	admin	round.opened	{"round": 1}
101	7	async	2026-12-26 05:26:07.548778	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65"}
102	7	async	2026-12-26 05:26:07.584012	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b"}
103	7	async	2026-12-26 05:26:07.584015	site:b	round.closed	{"round": 1, "accepted": 2}
104	7	async	2026-12-26 05:26:07.593269	site:b	round.opened	{"round": 2}
106	7	async	2026-12-26 05:26:07.731465	site:a	update.accepted	{"round": 2, "site": "a", "sha256": "feeeeb8fa231a1c943c5b74de3d236dba1dc199fb6e84df3ef38fba8609e0268"}
107	8	update-in-parts	2026-12-26 05:26:07.741628	admin	run.created	{}
108	8	update-in-parts	2026-12-26 05:26:07.755205	admin	model.added	{"model": "v0", "sha256": "2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef", "origin": null}
109	8	update-in-parts	2026-12-26 05:26:07.770836	admin	run.started	{}
110	8	update-in-parts	2026-12-26 05:26:07.775785	admin	round.opened	{"round": 1}
111	9	model-in-parts	2026-12-26 05:26:07.840982	admin	run.created	{}
112	10	last-reports	2026-12-26 05:26:07.866177	admin	run.created	{}
113	10	last-reports	2026-12-26 05:26:07.882206	admin	model.added	{"model": "v0", "sha256": "2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef", "origin": null}
114	10	last-reports	2026-12-26 05:26:07.898419	admin	run.started	{}
115	10	last-reports	2026-12-26 05:26:07.902358	admin	round.opened	{"round": 1}
116	10	last-reports	2026-12-26 05:26:07.949658	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65"}
117	10	last-reports	2026-12-26 05:26:07.995439	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b"}
118	10	last-reports	2026-12-26 05:26:08.002324	site:b	round.closed	{"round": 1, "accepted": 2}
121	10	last-reports	2026-12-26 05:26:08.098105	site:a	report.accepted	{"model": "v1", "site": "a"}
122	10	last-reports	2026-12-26 05:26:08.132687	site:b	report.accepted	{"model": "v1", "site": "b"}
123	10	last-reports	2026-12-26 05:26:08.13666	site:b	best.changed	{"model": "v1"}
124	10	last-reports	2026-12-26 05:26:08.182514	site:a	update.accepted	{"round": 2, "site": "a", "sha256": "feeeeb8fa231a1c943c5b74de3d236dba1dc199fb6e84df3ef38fba8609e0268"}
128	10	last-reports	2026-12-26 05:26:08.338094	site:a	report.accepted	{"model": "v2", "site": "a"}
64	4	rolled-back	2026-12-26 05:26:02.873427	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76"}
65	4	rolled-back	2026-12-26 05:26:02.887719	fedmill	round.opened	{"round": 2}
69	4	rolled-back	2026-12-26 05:26:03.062719	fedmill	round.completed	{"round": 2, "model": "v2", "sha256": "7da5b2b593791a55b580a93e52ab30b2df569097e808bfe4c7259ebec90a13db"}
70	4	rolled-back	2026-12-26 05:26:03.070393	fedmill	round.opened	{"round": 3}
82	5	adam	2026-12-26 05:26:03.430137	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "627250d60595f7fcc99aecfafc53c280bc981fe2677477baf7e656b752a13442"}
83	5	adam	2026-12-26 05:26:03.451722	fedmill	round.opened	{"round": 2}
94	6	private	2026-12-26 05:26:07.350315	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "f1f3354440e9396122be39cc9950d4c055418bce968f693bb342f4cf129e92c7"}
95	6	private	2026-12-26 05:26:07.356999	fedmill	round.opened	{"round": 2}
105	7	async	2026-12-26 05:26:07.664786	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76"}
119	10	last-reports	2026-12-26 05:26:08.050233	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76"}
120	10	last-reports	2026-12-26 05:26:08.059905	fedmill	round.opened	{"round": 2}
127	10	last-reports	2026-12-26 05:26:08.272544	fedmill	round.completed	{"round": 2, "model": "v2", "sha256": "ebf14abb7321ba3adf7f338aa0779e29f91c4747addb10514a859ca483473639"}
141	12	bfloat16	2026-12-26 05:26:08.656041	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "35fd8fe336d4865e761e5f6bad4aade57ec9afe0dccc2d636a2b0e44564c55b5"}
142	12	bfloat16	2026-12-26 05:26:08.663968	fedmill	round.opened	{"round": 2}
151	13	sum	2026-12-26 05:26:08.933335	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "513d06fdfa5704cd2a7541f8232bac064a637d74cedf37bae9303b0813644c25"}
152	13	sum	2026-12-26 05:26:08.946127	fedmill	round.opened	{"round": 2}
164	14	krum	2026-12-26 05:26:09.369947	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "1f37b29ba13899b94323335f63b38da840343400224041d1213e15aa5d18e993"}
165	14	krum	2026-12-26 05:26:09.376095	fedmill	round.opened	{"round": 2}
180	16	round-queued	2026-12-26 05:26:09.809096	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "3c8327053c1ac0fc1c884a1bc6bf5b1d1a121693f7b72d0754b2efba6019eed4"}
181	16	round-queued	2026-12-26 05:26:09.819813	fedmill	round.opened	{"round": 2}
189	17	verification-pending	2026-12-26 05:26:10.020456	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76"}
190	17	verification-pending	2026-12-26 05:26:10.038458	fedmill	run.finished	{"reason": null}
198	18	local-pending	2026-12-26 05:26:10.26825	fedmill	round.completed	{"round": 1, "model": "v1", "sha256": "2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76"}
199	18	local-pending	2026-12-26 05:26:10.299966	fedmill	round.opened	{"round": 2}
125	10	last-reports	2026-12-26 05:26:08.225094	site:b	update.accepted	{"round": 2, "site": "b", "sha256": "61673f56062716ba319b6c224b1671594ca1c47ea6c48ea8f1ce7ab79d70f467"}
126	10	last-reports	2026-12-26 05:26:08.228952	site:b	round.closed	{"round": 2, "accepted": 2}
129	11	sampled	2026-12-26 05:26:08.354066	admin	run.created	{}
131	11	sampled	2026-12-26 05:26:08.386735	admin	run.started	{}
132	11	sampled	2026-12-26 05:26:08.397887	admin	round.opened	{"round": 1}
134	12	bfloat16	2026-12-26 05:26:08.460639	admin	run.created	{}
136	12	bfloat16	2026-12-26 05:26:08.490551	admin	run.started	{}
137	12	bfloat16	2026-12-26 05:26:08.494537	admin	round.opened	{"round": 1}
139	12	bfloat16	2026-12-26 05:26:08.587283	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "95a26b1fcf33d5362d648bccbf077e2cdddb2f09230a619586a69c7714ee9efe"}
140	12	bfloat16	2026-12-26 05:26:08.591699	site:b	round.closed	{"round": 1, "accepted": 2}
143	12	bfloat16	2026-12-26 05:26:08.728423	site:a	update.accepted	{"round": 2, "site": "a", "sha256": "30811e1c582b57505397b78d0c7288a938cdf766266763d2184841ed9b244975"}
146	13	sum	2026-12-26 05:26:08.773231	admin	run.started	{}
147	13	sum	2026-12-26 05:26:08.777245	admin	round.opened	{"round": 1}
149	13	sum	2026-12-26 05:26:08.870977	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "d2752116de03c36b32f45bf08e4cb812a7f9c9e5a266ee8ea3c6cf6d8f9c0703"}
150	13	sum	2026-12-26 05:26:08.875153	site:b	round.closed	{"round": 1, "accepted": 2}
153	13	sum	2026-12-26 05:26:08.99797	site:a	update.accepted	{"round": 2, "site": "a", "sha256": "4737aee7bea73979a0293a3e7c152bbb97af92ff287b705800c06db3d0611072"}
155	14	krum	2026-12-26 05:26:09.029708	admin	model.added	{"model": "v0", "sha256": "213d15b3e60e8111800d12bc8b4888eb8ff2b52262c869f44704939d2ab0eae2", "origin": null}
158	14	krum	2026-12-26 05:26:09.10529	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "7d2669f45fe70fe84286e8e7dde0f6822425749bf7290e2fb12ff7b30c63f151"}
160	14	krum	2026-12-26 05:26:09.199382	site:c	update.accepted	{"round": 1, "site": "c", "sha256": "8968482f6b4796042c964b16c03ef5b067b8941e1458eee48200cddc81693a98"}
162	14	krum	2026-12-26 05:26:09.297941	site:e	update.accepted	{"round": 1, "site": "e", "sha256": "fe37bfcc7c1362ca54c3e7f1bb50c7700ea9a8eef96c9a56d15b7fbe1d3df4f6"}
163	14	krum	2026-12-26 05:26:09.30222	site:e	round.closed	{"round": 1, "accepted": 5}
166	14	krum	2026-12-26 05:26:09.436095	site:a	update.accepted	{"round": 2, "site": "a", "sha256": "d5857e99d17e0f83cc790db13e68e017273403663dbdeb3f66aa3abe44ff1e03"}
168	15	int8	2026-12-26 05:26:09.494141	admin	run.created	{}
170	15	int8	2026-12-26 05:26:09.527185	admin	run.started	{}
171	15	int8	2026-12-26 05:26:09.531352	admin	round.opened	{"round": 1}
173	16	round-queued	2026-12-26 05:26:09.597277	admin	run.created	{}
175	16	round-queued	2026-12-26 05:26:09.634936	admin	run.started	{}
176	16	round-queued	2026-12-26 05:26:09.63898	admin	round.opened	{"round": 1}
178	16	round-queued	2026-12-26 05:26:09.736415	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b"}
179	16	round-queued	2026-12-26 05:26:09.740859	site:b	round.closed	{"round": 1, "accepted": 2}
182	17	verification-pending	2026-12-26 05:26:09.842965	admin	run.created	{}
184	17	verification-pending	2026-12-26 05:26:09.876899	admin	run.started	{}
185	17	verification-pending	2026-12-26 05:26:09.881623	admin	round.opened	{"round": 1}
187	17	verification-pending	2026-12-26 05:26:09.969058	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b"}
188	17	verification-pending	2026-12-26 05:26:09.973097	site:b	round.closed	{"round": 1, "accepted": 2}
191	18	local-pending	2026-12-26 05:26:10.071974	admin	run.created	{}
193	18	local-pending	2026-12-26 05:26:10.106818	admin	run.started	{}
194	18	local-pending	2026-12-26 05:26:10.110563	admin	round.opened	{"round": 1}
196	18	local-pending	2026-12-26 05:26:10.208519	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b"}
197	18	local-pending	2026-12-26 05:26:10.213245	site:b	round.closed	{"round": 1, "accepted": 2}
202	19	shards-surveyed	2026-12-26 05:26:10.41608	admin	run.created	{}
204	19	shards-surveyed	2026-12-26 05:26:10.453487	admin	run.started	{}
205	19	shards-surveyed	2026-12-26 05:26:10.457962	admin	round.opened	{"round": 1}
207	19	shards-surveyed	2026-12-26 05:26:10.56414	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "da79f148f624ba11be232b907740edacbcd3a261f3b3b028f9d6b36ce97c1a5b"}
208	19	shards-surveyed	2026-12-26 05:26:10.569138	site:b	round.closed	{"round": 1, "accepted": 2}
210	20	shards-combined	2026-12-26 05:26:10.741738	admin	model.added	{"model": "v0", "sha256": "53544976e181ea8844bc6b231d2ec6d2f2a4e21adb6400e993dceca3ee869a02", "origin": null}
211	20	shards-combined	2026-12-26 05:26:10.759197	admin	run.started	{}
212	20	shards-combined	2026-12-26 05:26:10.763274	admin	round.opened	{"round": 1}
214	20	shards-combined	2026-12-26 05:26:10.870838	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "da79f148f624ba11be232b907740edacbcd3a261f3b3b028f9d6b36ce97c1a5b"}
215	20	shards-combined	2026-12-26 05:26:10.875585	site:b	round.closed	{"round": 1, "accepted": 2}
217	16	round-queued	2026-12-26 05:26:11.334378	site:b	update.accepted	{"round": 2, "site": "b", "sha256": "b8e79cbba7d7fcb91993581cc1f131fcd68936fbf8fe658ebf51809be8303a5d"}
218	16	round-queued	2026-12-26 05:26:11.338737	site:b	round.closed	{"round": 2, "accepted": 2}
219	17	verification-pending	2026-12-26 05:26:11.354868	admin	verification.requested	{"round": 1}
220	18	local-pending	2026-12-26 05:26:11.369528	admin	run.paused	{"reason": null}
223	18	local-pending	2026-12-26 05:26:11.4196	admin	run.changed	{"changes": {"rounds": 1}}
130	11	sampled	2026-12-26 05:26:08.37022	admin	model.added	{"model": "v0", "sha256": "2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef", "origin": null}
133	11	sampled	2026-12-26 05:26:08.449445	site:c	update.accepted	{"round": 1, "site": "c", "sha256": "280ef2f5127dbbc6466b5ceab705dae485d417ed70d12e587b3881b234114652"}
135	12	bfloat16	2026-12-26 05:26:08.476477	admin	model.added	{"model": "v0", "sha256": "8633b96634334637e8f73dae5286d9c964705fed9c119a931c2ecce39d26a945", "origin": null}
138	12	bfloat16	2026-12-26 05:26:08.54305	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "5d7dc4e23b51893f417a683cc211dca71f6440a8e85a93c26beed6f8e662d823"}
144	13	sum	2026-12-26 05:26:08.740172	admin	run.created	{}
145	13	sum	2026-12-26 05:26:08.758334	admin	model.added	{"model": "v0", "sha256": "4a628c0d02fcb599fd93ba3fd8ca71ebbfbf658a53f7d9ef6e5cf47dcfa2f97f", "origin": null}
148	13	sum	2026-12-26 05:26:08.826161	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "2c18a26d68673983bed469781dfb2e81025103c729e918e929b8b14b5d05a908"}
154	14	krum	2026-12-26 05:26:09.010973	admin	run.created	{}
156	14	krum	2026-12-26 05:26:09.045857	admin	run.started	{}
157	14	krum	2026-12-26 05:26:09.050871	admin	round.opened	{"round": 1}
159	14	krum	2026-12-26 05:26:09.153314	site:b	update.accepted	{"round": 1, "site": "b", "sha256": "30d145ba753cc2bebf63e6074cc63139c230522bd667e3aae49809b5bfac2a81"}
161	14	krum	2026-12-26 05:26:09.249016	site:d	update.accepted	{"round": 1, "site": "d", "sha256": "4846ea4df522a9098e7754d1e4949f479db5ff73aa81b40929a8c405b6aa53a3"}
167	14	krum	2026-12-26 05:26:09.482993	site:e	update.accepted	{"round": 2, "site": "e", "sha256": "dbb6128d4df7db9c31abb516bce7cca7477a4fa9daa0a7138b14d17e7144f19a"}
169	15	int8	2026-12-26 05:26:09.511011	admin	model.added	{"model": "v0", "sha256": "44e61cf6f671fc47902cb7bab128bd5608cebd374e09203de3e08447cffffc8e", "origin": null}
172	15	int8	2026-12-26 05:26:09.585432	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "bb3fae5b77bbb980897ad7a543879d843662ba3cfaea89e9b2264bd7a64662de"}
174	16	round-queued	2026-12-26 05:26:09.615754	admin	model.added	{"model": "v0", "sha256": "2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef", "origin": null}
177	16	round-queued	2026-12-26 05:26:09.689044	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65"}
183	17	verification-pending	2026-12-26 05:26:09.860675	admin	model.added	{"model": "v0", "sha256": "2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef", "origin": null}
186	17	verification-pending	2026-12-26 05:26:09.926678	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65"}
192	18	local-pending	2026-12-26 05:26:10.090209	admin	model.added	{"model": "v0", "sha256": "2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef", "origin": null}
195	18	local-pending	2026-12-26 05:26:10.159401	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65"}
200	18	local-pending	2026-12-26 05:26:10.344532	site:a	report.accepted	{"model": "v1", "site": "a"}
201	18	local-pending	2026-12-26 05:26:10.380851	site:b	report.accepted	{"model": "v1", "site": "b"}
203	19	shards-surveyed	2026-12-26 05:26:10.434516	admin	model.added	{"model": "v0", "sha256": "53544976e181ea8844bc6b231d2ec6d2f2a4e21adb6400e993dceca3ee869a02", "origin": null}
206	19	shards-surveyed	2026-12-26 05:26:10.512699	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "d7d18f3e2257382bf46c309355403ed5bd3afe4e5d261c22a9f47e67d90b6e17"}
209	20	shards-combined	2026-12-26 05:26:10.724663	admin	run.created	{}
213	20	shards-combined	2026-12-26 05:26:10.817771	site:a	update.accepted	{"round": 1, "site": "a", "sha256": "d7d18f3e2257382bf46c309355403ed5bd3afe4e5d261c22a9f47e67d90b6e17"}
216	16	round-queued	2026-12-26 05:26:11.283589	site:a	update.accepted	{"round": 2, "site": "a", "sha256": "0997a05866a3878c75d6b0aeb0cfbe0faa74b8e0db6a87ed61ea4dc439cab52a"}
221	18	local-pending	2026-12-26 05:26:11.388003	admin	round.failed	{"round": 2, "reason": "the run was rolled back to v1"}
222	18	local-pending	2026-12-26 05:26:11.391716	admin	run.rolled_back	{"model": "v1", "previous": "v1"}
224	18	local-pending	2026-12-26 05:26:11.430517	admin	run.resumed	{}
\.

COPY public.installation (id) FROM stdin;
7b1e9bcd3841414ea84bd54ab4287288
\.

COPY public.invitations (run_id, round, site) FROM stdin;
11	1	c
11	1	b
\.

COPY public.jobs (id, run_id, round, stage, shard, device, attempts, fence, worker, error, done, output, output_size, available_at, announced_at, claimed_at) FROM stdin;
31	20	1	combine	0	auto	1	b5b6ef86c8fa4e109d850ce8ad48fbb4	localhost:13797	\N	t	7b1e9bcd3841414ea84bd54ab4287288/1798262771021-55953c3f37744e149bf9bd21d33b4722	16	2020-01-01 00:00:00	\N	2026-12-26 05:26:11.012848
32	20	1	combine	1	auto	1	6b6c465c9fe5461587acdbdcb1db10d7	localhost:13797	\N	t	7b1e9bcd3841414ea84bd54ab4287288/1798262771045-ceb646b7d66147dbb8e28b4e31d91a47	24592	2020-01-01 00:00:00	\N	2026-12-26 05:26:11.035859
33	20	1	assemble	0	auto	1	f19a09bc1740456f9966e2e0ebaa1359	localhost:13797	\N	f	\N	0	2020-01-01 00:00:00	\N	2026-12-26 05:26:11.06407
25	19	1	survey	0	auto	1	d1d6ffe57f7a42199f27df080405bb44	localhost:13789	\N	t	7b1e9bcd3841414ea84bd54ab4287288/1798262770625-7305e2c1b0df4298a54d8fa5f6c81aaf	16	2020-01-01 00:00:00	\N	2026-12-26 05:26:10.595026
26	19	1	survey	1	auto	1	1ff34d40f00046128a02ac632292390b	localhost:13797	\N	t	7b1e9bcd3841414ea84bd54ab4287288/1798262770631-8a73319fe1874de28e48242eb68439bf	48	2020-01-01 00:00:00	\N	2026-12-26 05:26:10.597593
27	19	1	plan	0	auto	1	907da8eb3321483d9e81abc726913d65	localhost:13789	\N	f	\N	0	2020-01-01 00:00:00	\N	2026-12-26 05:26:10.663502
28	20	1	survey	0	auto	1	0e2cfd6cced147c389ac89c7102fd896	localhost:13797	\N	t	7b1e9bcd3841414ea84bd54ab4287288/1798262770930-c284855328d8451dbdaf6d5fb900d2ce	16	2020-01-01 00:00:00	\N	2026-12-26 05:26:10.899372
29	20	1	survey	1	auto	1	3a8d71efed7f4ed8a046aaedee6669bb	localhost:13797	\N	t	7b1e9bcd3841414ea84bd54ab4287288/1798262770958-14ac4a3153ce42239a900d899fc41daa	48	2020-01-01 00:00:00	\N	2026-12-26 05:26:10.947407
30	20	1	plan	0	auto	1	cb4e527df47f491ba57c8d356f75d770	localhost:13797	\N	t	7b1e9bcd3841414ea84bd54ab4287288/1798262770985-d0de79a50cba4bf7baed765f70d8e5f0	100	2020-01-01 00:00:00	\N	2026-12-26 05:26:10.974291
34	16	2	whole	0	auto	0	\N	\N	\N	f	\N	0	2020-01-01 00:00:00	2020-01-01 00:00:00	\N
35	17	1	verify	0	cpu	0	\N	\N	\N	f	\N	0	2020-01-01 00:00:00	2020-01-01 00:00:00	\N
36	18	1	local	60	cpu	0	\N	\N	\N	f	\N	0	2020-01-01 00:00:00	2020-01-01 00:00:00	\N
\.

COPY public.models (id, run_id, name, parent, round, site, origin, in_lineage, sha256, size, blob, state, state_blob, state_size, reports, tally, score, created_at) FROM stdin;
1	1	v0	\N	\N	\N	\N	t	2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef	168	7b1e9bcd3841414ea84bd54ab4287288/1798262759358-fdc1e089e232494bbdda38fdd754c492	\N	\N	0	0	{}	\N	2026-12-26 05:25:59.397081
15	6	v1	v0	1	\N	\N	t	f1f3354440e9396122be39cc9950d4c055418bce968f693bb342f4cf129e92c7	8264	7b1e9bcd3841414ea84bd54ab4287288/1798262767339-00c3e42f8c9a4591a8c2e91a9f765ba4	{"steps": 1}	\N	0	0	{}	\N	2026-12-26 05:26:07.344532
2	1	v1	v0	1	\N	\N	t	2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76	168	7b1e9bcd3841414ea84bd54ab4287288/1798262760780-00c3f6b12e4f4374ac16b8659a421107	{"steps": 1}	\N	0	2	{"loss": ["35278197081068881/4503599627370496", 16, 2]}	0.48958333333333326	2026-12-26 05:26:00.794976
16	7	v0	\N	\N	\N	\N	t	2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef	168	7b1e9bcd3841414ea84bd54ab4287288/1798262767450-6df5e7442a5d464d8a3b0bb7d0c713ce	\N	\N	0	0	{}	\N	2026-12-26 05:26:07.454661
3	1	v2	v1	2	\N	\N	t	ebf14abb7321ba3adf7f338aa0779e29f91c4747addb10514a859ca483473639	168	7b1e9bcd3841414ea84bd54ab4287288/1798262761255-4f6b9b8abdcf403ab2385b9d2c146208	{"steps": 2}	\N	0	2	{"loss": ["13/2", 16, 2]}	0.40625	2026-12-26 05:26:01.264497
17	7	v1	v0	1	\N	\N	t	2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76	168	7b1e9bcd3841414ea84bd54ab4287288/1798262767632-6f117c3c36e445258671d0af527b4c45	{"steps": 1}	\N	0	0	{}	\N	2026-12-26 05:26:07.643802
4	1	local-a-2	v1	\N	a	\N	f	ca8112deed5f93376fa6e8f31fa804567901fb8420b72073ddf8f2b50cec8615	168	7b1e9bcd3841414ea84bd54ab4287288/1798262761401-360a4842700645cabf9456986e6efc8e	\N	\N	0	2	{"loss": ["37/2", 16, 2]}	\N	2026-12-26 05:26:01.410546
5	2	v0	\N	\N	\N	{"run": "finished", "model": "v1"}	t	2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76	168	7b1e9bcd3841414ea84bd54ab4287288/1798262761905-2ec86a8faad5489e8b66b0a3ad22feef	\N	\N	0	0	{}	\N	2026-12-26 05:26:01.909207
7	2	v2	v1	2	\N	\N	t	32bf9e3b1ee094ce6673e22d5e24b8f420656fee81637f1237fd18e24b197a7f	168	7b1e9bcd3841414ea84bd54ab4287288/1798262762406-f2f0219efd2e4fa6952b8b673801dca1	{"steps": 2}	\N	0	0	{}	\N	2026-12-26 05:26:02.420836
6	2	v1	v0	1	\N	\N	t	eca0d120ef8b19c170ccabfa0a4bddad53b836807d71be8b7c811ddbbee30bf1	168	\N	{"steps": 1}	\N	0	0	{}	\N	2026-12-26 05:26:02.145511
18	8	v0	\N	\N	\N	\N	t	2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef	168	7b1e9bcd3841414ea84bd54ab4287288/1798262767748-4851436900aa4472ae6e85e61419d8a8	\N	\N	0	0	{}	\N	2026-12-26 05:26:07.751679
19	10	v0	\N	\N	\N	\N	t	2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef	168	7b1e9bcd3841414ea84bd54ab4287288/1798262767874-b30893040b4a40768117c9807e0d2569	\N	\N	0	0	{}	\N	2026-12-26 05:26:07.878715
11	4	v2	v1	2	\N	\N	f	7da5b2b593791a55b580a93e52ab30b2df569097e808bfe4c7259ebec90a13db	168	7b1e9bcd3841414ea84bd54ab4287288/1798262763042-69ac2f5a2f20481580e5c3c469c13483	{"steps": 2}	7b1e9bcd3841414ea84bd54ab4287288/1798262763044-8dc0620a3a1645d3b25617ab91696f32	96	0	{}	\N	2026-12-26 05:26:03.055555
10	4	v1	v0	1	\N	\N	t	2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76	168	7b1e9bcd3841414ea84bd54ab4287288/1798262762856-f9af40b3ad1f4381b7179daa2d134f27	{"steps": 1}	7b1e9bcd3841414ea84bd54ab4287288/1798262762863-f8dabe1e97cf4fa290244a255d40b57b	96	0	{}	\N	2026-12-26 05:26:02.868609
9	4	v0	\N	\N	\N	\N	t	2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef	168	7b1e9bcd3841414ea84bd54ab4287288/1798262762671-5ed9cf58d7594a369e8e2817926f065e	\N	\N	0	0	{}	\N	2026-12-26 05:26:02.675643
12	5	v0	\N	\N	\N	\N	t	2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef	168	7b1e9bcd3841414ea84bd54ab4287288/1798262763138-81429dc4816e4b2da988688500298319	\N	\N	0	0	{}	\N	2026-12-26 05:26:03.143627
13	5	v1	v0	1	\N	\N	t	627250d60595f7fcc99aecfafc53c280bc981fe2677477baf7e656b752a13442	168	7b1e9bcd3841414ea84bd54ab4287288/1798262763407-e6c39dd77253456eb758fa4f50db1ee2	{"steps": 1, "filters.0.clip": {"estimate": 0.9607894391523232}}	7b1e9bcd3841414ea84bd54ab4287288/1798262763414-f691c41eac914514aeb9391bff277424	184	0	{}	\N	2026-12-26 05:26:03.420328
14	6	v0	\N	\N	\N	\N	t	53544976e181ea8844bc6b231d2ec6d2f2a4e21adb6400e993dceca3ee869a02	8264	7b1e9bcd3841414ea84bd54ab4287288/1798262765075-333f4f0db71c44e5a6f9ae9e5b8c5cd3	\N	\N	0	0	{}	\N	2026-12-26 05:26:05.080247
25	13	v0	\N	\N	\N	\N	t	4a628c0d02fcb599fd93ba3fd8ca71ebbfbf658a53f7d9ef6e5cf47dcfa2f97f	176	7b1e9bcd3841414ea84bd54ab4287288/1798262768750-7209a3b354364abd9e7f2f712176a35f	\N	\N	0	0	{}	\N	2026-12-26 05:26:08.754435
20	10	v1	v0	1	\N	\N	t	2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76	168	7b1e9bcd3841414ea84bd54ab4287288/1798262768035-478bec016ff245289306f6dd70cff1e6	{"steps": 1}	\N	0	2	{"loss": ["35278197081068881/4503599627370496", 16, 2]}	-0.48958333333333326	2026-12-26 05:26:08.041396
21	10	v2	v1	2	\N	\N	t	ebf14abb7321ba3adf7f338aa0779e29f91c4747addb10514a859ca483473639	168	7b1e9bcd3841414ea84bd54ab4287288/1798262768260-c2ee9c50f33c4dad91fdabb2f8f3b5fd	{"steps": 2}	\N	0	1	{"loss": ["5/4", 4, 1]}	\N	2026-12-26 05:26:08.266511
22	11	v0	\N	\N	\N	\N	t	2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef	168	7b1e9bcd3841414ea84bd54ab4287288/1798262768362-c82bf179d72e41158dc43a6bbb2b44f7	\N	\N	0	0	{}	\N	2026-12-26 05:26:08.366774
23	12	v0	\N	\N	\N	\N	t	8633b96634334637e8f73dae5286d9c964705fed9c119a931c2ecce39d26a945	584	7b1e9bcd3841414ea84bd54ab4287288/1798262768468-6b70560ab54e40f5aff8e600f20760a7	\N	\N	0	0	{}	\N	2026-12-26 05:26:08.472585
24	12	v1	v0	1	\N	\N	t	35fd8fe336d4865e761e5f6bad4aade57ec9afe0dccc2d636a2b0e44564c55b5	584	7b1e9bcd3841414ea84bd54ab4287288/1798262768640-e9c38d71f1f04cfa94d91be9c097238c	{"steps": 1}	7b1e9bcd3841414ea84bd54ab4287288/1798262768642-88f3c73cbfcf4ff983b2c4b929416b15	2192	0	{}	\N	2026-12-26 05:26:08.648273
26	13	v1	v0	1	\N	\N	t	513d06fdfa5704cd2a7541f8232bac064a637d74cedf37bae9303b0813644c25	176	7b1e9bcd3841414ea84bd54ab4287288/1798262768918-a73e4986428744618d0c1c5ca2da61a0	{"steps": 1}	\N	0	0	{}	\N	2026-12-26 05:26:08.925296
27	14	v0	\N	\N	\N	\N	t	213d15b3e60e8111800d12bc8b4888eb8ff2b52262c869f44704939d2ab0eae2	264	7b1e9bcd3841414ea84bd54ab4287288/1798262769021-2ecba41ba41f495b9f802803ed0a0bf3	\N	\N	0	0	{}	\N	2026-12-26 05:26:09.026099
28	14	v1	v0	1	\N	\N	t	1f37b29ba13899b94323335f63b38da840343400224041d1213e15aa5d18e993	264	7b1e9bcd3841414ea84bd54ab4287288/1798262769358-5e19744cd062490c93e975ab9f1c792c	{"steps": 1, "filters.0.zero": {"estimate": 15.13561248436208}}	\N	0	0	{}	\N	2026-12-26 05:26:09.363503
29	15	v0	\N	\N	\N	\N	t	44e61cf6f671fc47902cb7bab128bd5608cebd374e09203de3e08447cffffc8e	232	7b1e9bcd3841414ea84bd54ab4287288/1798262769502-d67a97b1428943e6902f10bd284eb471	\N	\N	0	0	{}	\N	2026-12-26 05:26:09.507404
30	16	v0	\N	\N	\N	\N	t	2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef	168	7b1e9bcd3841414ea84bd54ab4287288/1798262769606-2919f4e3143545c582900b99744c2a51	\N	\N	0	0	{}	\N	2026-12-26 05:26:09.611446
31	16	v1	v0	1	\N	\N	t	3c8327053c1ac0fc1c884a1bc6bf5b1d1a121693f7b72d0754b2efba6019eed4	168	7b1e9bcd3841414ea84bd54ab4287288/1798262769787-937269982a054aa1abc42b862a285229	{"steps": 1}	7b1e9bcd3841414ea84bd54ab4287288/1798262769789-be3d85b0f71540d28e09103e2c761616	184	0	{}	\N	2026-12-26 05:26:09.797567
35	18	v1	v0	1	\N	\N	t	2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76	168	7b1e9bcd3841414ea84bd54ab4287288/1798262770251-b53ccab06cee4aed9c4665714b8e3532	{"steps": 1}	\N	0	2	{"loss": ["35278197081068881/4503599627370496", 16, 2]}	\N	2026-12-26 05:26:10.260249
32	17	v0	\N	\N	\N	\N	t	2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef	168	7b1e9bcd3841414ea84bd54ab4287288/1798262769852-e74c3f3d2118440391fbbb5236bfcabf	\N	\N	0	0	{}	\N	2026-12-26 05:26:09.856649
36	19	v0	\N	\N	\N	\N	t	53544976e181ea8844bc6b231d2ec6d2f2a4e21adb6400e993dceca3ee869a02	8264	7b1e9bcd3841414ea84bd54ab4287288/1798262770425-a7c29ce88a1a4b8ead37ad85969973fb	\N	\N	0	0	{}	\N	2026-12-26 05:26:10.430498
34	18	v0	\N	\N	\N	\N	t	2d5cd0192623f878e9622c44d4d4afd27c5f4755145db6fdceb2bb7e6a3438ef	168	7b1e9bcd3841414ea84bd54ab4287288/1798262770081-74d201a6b8a44783bdf53f74f05bf195	\N	\N	0	0	{}	\N	2026-12-26 05:26:10.086208
33	17	v1	v0	1	\N	\N	t	2cdfc25a7d2de577f1d33af61062d26bdbd55db555b678aa581b7075c7a51f76	168	7b1e9bcd3841414ea84bd54ab4287288/1798262770007-536bd781192642f9bf92fc38fca6430e	{"steps": 1}	\N	0	0	{}	\N	2026-12-26 05:26:10.012327
37	20	v0	\N	\N	\N	\N	t	53544976e181ea8844bc6b231d2ec6d2f2a4e21adb6400e993dceca3ee869a02	8264	7b1e9bcd3841414ea84bd54ab4287288/1798262770734-711613e7c583430f9c8bca5eb08782b4	\N	\N	0	0	{}	\N	2026-12-26 05:26:10.73853
\.

COPY public.parts (run_id, target, number, sha256, size, blob) FROM stdin;
8	e7f99aedca46444d9d713c2b0d12854c	1	01029fb30bcf0ad070895a48857b8be75c1d7f7a9a1dfda5d8fa837c53892328	84	7b1e9bcd3841414ea84bd54ab4287288/1798262767820-a12d436a93f94083a7396c673b1f3cad
9	initial	1	01029fb30bcf0ad070895a48857b8be75c1d7f7a9a1dfda5d8fa837c53892328	84	7b1e9bcd3841414ea84bd54ab4287288/1798262767850-aa1dce71064f471995c32720ef43c977
\.

COPY public.reports (task_id, run_id, model, site, replaced, examples, metrics, extras) FROM stdin;
3	1	v1	a	f	4	{"loss": 0.3958333333333333}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
4	1	v1	b	f	12	{"loss": 0.5208333333333333}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
7	1	v2	a	f	4	{"loss": 0.3125}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
8	1	v2	b	f	12	{"loss": 0.4375}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
9	1	local-a-2	a	f	4	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
10	1	local-a-2	b	f	12	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
36	10	v1	a	f	4	{"loss": 0.3958333333333333}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
37	10	v1	b	f	12	{"loss": 0.5208333333333333}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
40	10	v2	a	f	4	{"loss": 0.3125}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
62	18	v1	a	f	4	{"loss": 0.3958333333333333}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
63	18	v1	b	f	12	{"loss": 0.5208333333333333}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
\.

COPY public.rounds (run_id, number, state, overdue, rounds, updates_per_round, min_updates, deadline, grace, config, draws, invited, joined, accepted, rejections, tally, bytes_uploaded, bytes_downloaded, base, shards, device, measurements, model, reason, verification, run_state, completed_rounds, opened_at, deadline_at, grace_at, closed_at, claimed_at, ended_at) FROM stdin;
10	2	completed	f	2	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["21/2", 16, 2]}	816	336	v1	1	cpu	{}	v2	\N	\N	running	2	2026-12-26 05:26:08.058085	\N	\N	2026-12-26 05:26:08.224284	2026-12-26 05:26:08.249971	2026-12-26 05:26:08.269568
6	2	open	f	3	2	2	\N	\N	{}	0	0	1	1	{}	{"loss": ["9/4", 4, 1]}	8504	8264	\N	0	\N	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:07.354843	\N	\N	\N	\N	\N
1	2	completed	f	2	2	2	\N	\N	{"lr": 0.05, "shape": {"$type": "tuple", "value": [2, 3]}, "prior": {"$type": "array", "dtype": "float64", "shape": [2], "value": "AAAAAAAAAAAAAAAAAADwPw=="}, "note": "bl\\u00e5b\\u00e6r\\\\n\\t\\u0000"}	0	0	2	2	{}	{"loss": ["21/2", 16, 2]}	816	336	v1	1	cpu	{"update_norm": {"a": 0.7880950133074057, "b": 1.0058423087144426}, "update_norm_mean": 0.9514054848626833, "update_norm_std": 0.09428734471392426, "cosine": {"a": -0.06758926227094783, "b": 0.9654535415974517}, "aggregate_norm": 0.7150038242904719, "aggregate_min": -0.40625, "aggregate_max": 0.328125}	v2	\N	{"state": "confirmed", "sha256": "ebf14abb7321ba3adf7f338aa0779e29f91c4747addb10514a859ca483473639", "reason": null, "at": "2026-12-26T05:26:01.804808+00:00"}	running	2	2026-12-26 05:26:00.83183	\N	\N	2026-12-26 05:26:01.199584	2026-12-26 05:26:01.233435	2026-12-26 05:26:01.274664
2	2	completed	f	3	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["21/2", 16, 2]}	816	336	v1	1	cpu	{}	v2	\N	\N	running	2	2026-12-26 05:26:02.209221	\N	\N	2026-12-26 05:26:02.347275	2026-12-26 05:26:02.38857	2026-12-26 05:26:02.424515
4	2	completed	f	3	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["21/2", 16, 2]}	816	336	v1	1	cpu	{}	v2	\N	\N	running	2	2026-12-26 05:26:02.885985	\N	\N	2026-12-26 05:26:02.984641	2026-12-26 05:26:03.021223	2026-12-26 05:26:03.059008
1	1	completed	f	2	2	2	\N	\N	{"lr": 0.05, "shape": {"$type": "tuple", "value": [2, 3]}, "prior": {"$type": "array", "dtype": "float64", "shape": [2], "value": "AAAAAAAAAAAAAAAAAADwPw=="}, "note": "bl\\u00e5b\\u00e6r\\\\n\\t\\u0000"}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	816	336	v0	1	cpu	{"update_norm": {"a": 0.8637671850678283, "b": 0.8003905296791062}, "update_norm_mean": 0.8162346935262867, "update_norm_std": 0.027442896786762667, "cosine": {"a": 0.41632718104549316, "b": 0.9450002901593887}, "aggregate_norm": 0.6571794014004091, "aggregate_min": -0.3125, "aggregate_max": 0.46875}	v1	\N	\N	running	1	2026-12-26 05:25:59.493984	\N	\N	2026-12-26 05:25:59.964001	2026-12-26 05:26:00.120493	2026-12-26 05:26:00.803362
4	3	failed	f	3	2	2	\N	\N	{}	0	0	0	0	{}	{}	0	0	\N	0	\N	{}	\N	the run was rolled back to v1	\N	paused	2	2026-12-26 05:26:03.06803	\N	\N	\N	\N	2026-12-26 05:26:03.097529
2	3	failed	f	3	2	2	\N	\N	{}	0	0	1	1	{}	{"loss": ["7130699410003285/4503599627370496", 4, 1]}	416	168	\N	0	\N	{}	\N	the run was cancelled	\N	cancelled	2	2026-12-26 05:26:02.451218	\N	\N	\N	\N	2026-12-26 05:26:02.535442
2	1	completed	f	3	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	816	336	v0	1	cpu	{}	v1	\N	\N	running	1	2026-12-26 05:26:01.934005	\N	\N	2026-12-26 05:26:02.065036	2026-12-26 05:26:02.11129	2026-12-26 05:26:02.149218
7	2	open	f	3	2	2	\N	\N	{}	0	0	1	1	{}	{"loss": ["9/4", 4, 1]}	408	168	\N	0	\N	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:07.591346	\N	\N	\N	\N	\N
10	1	completed	f	2	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	816	336	v0	1	cpu	{}	v1	\N	\N	running	1	2026-12-26 05:26:07.90085	\N	\N	2026-12-26 05:26:07.994436	2026-12-26 05:26:08.025494	2026-12-26 05:26:08.045523
8	1	open	f	1	2	2	\N	\N	{}	0	0	1	0	{}	{}	0	168	\N	0	\N	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:07.773698	\N	\N	\N	\N	\N
4	1	completed	f	3	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	816	336	v0	1	cpu	{}	v1	\N	\N	running	1	2026-12-26 05:26:02.698985	\N	\N	2026-12-26 05:26:02.81103	2026-12-26 05:26:02.84185	2026-12-26 05:26:02.871261
12	1	completed	f	4	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	1648	1168	v0	1	cpu	{}	v1	\N	\N	running	1	2026-12-26 05:26:08.492944	\N	\N	2026-12-26 05:26:08.58631	2026-12-26 05:26:08.617085	2026-12-26 05:26:08.651773
6	1	completed	f	3	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	17008	16528	v0	2	cpu	{"clipping_norm": 3.0, "clipped_count": 2, "epsilon": 1.9930948201395624}	v1	\N	\N	running	1	2026-12-26 05:26:05.101449	\N	\N	2026-12-26 05:26:05.212905	2026-12-26 05:26:05.252179	2026-12-26 05:26:07.346652
14	1	completed	f	2	5	5	\N	\N	{}	0	0	5	5	{}	{"loss": ["161/2", 64, 5]}	2480	1320	v0	1	cpu	{"zeroing_norm": 21.0, "zeroed_count": 1, "chosen": ["c", "e"]}	v1	\N	\N	running	1	2026-12-26 05:26:09.048631	\N	\N	2026-12-26 05:26:09.297127	2026-12-26 05:26:09.33076	2026-12-26 05:26:09.366381
7	1	completed	f	3	2	2	\N	\N	{}	0	0	3	2	{}	{"loss": ["37/2", 16, 2]}	816	336	v0	1	cpu	{}	v1	\N	\N	running	1	2026-12-26 05:26:07.473097	\N	\N	2026-12-26 05:26:07.582301	2026-12-26 05:26:07.617225	2026-12-26 05:26:07.652919
15	1	open	f	1	2	2	\N	\N	{}	0	0	1	1	{}	{"loss": ["17/4", 4, 1]}	466	232	\N	0	\N	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:09.529714	\N	\N	\N	\N	\N
11	1	open	f	3	2	2	\N	\N	{}	1	2	1	1	{}	{"loss": ["20", 16, 1]}	408	168	\N	0	\N	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:08.389649	\N	\N	\N	\N	\N
12	2	open	f	4	2	2	\N	\N	{}	0	0	1	1	{}	{"loss": ["9/4", 4, 1]}	824	584	\N	0	\N	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:08.661555	\N	\N	\N	\N	\N
13	1	completed	f	3	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	832	352	v0	1	cpu	{}	v1	\N	\N	running	1	2026-12-26 05:26:08.775703	\N	\N	2026-12-26 05:26:08.870178	2026-12-26 05:26:08.900704	2026-12-26 05:26:08.929066
13	2	open	f	3	2	2	\N	\N	{}	0	0	1	1	{}	{"loss": ["9/4", 4, 1]}	416	176	\N	0	\N	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:08.942286	\N	\N	\N	\N	\N
14	2	open	f	2	5	5	\N	\N	{}	0	0	2	2	{}	{"loss": ["93/4", 28, 2]}	992	528	\N	0	\N	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:09.374344	\N	\N	\N	\N	\N
16	1	completed	f	2	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	816	336	v0	1	cpu	{}	v1	\N	\N	running	1	2026-12-26 05:26:09.637331	\N	\N	2026-12-26 05:26:09.735536	2026-12-26 05:26:09.767186	2026-12-26 05:26:09.803326
5	2	open	f	3	3	3	86400	\N	{}	0	0	3	1	{"tensor_mismatch": 1}	{"loss": ["9/4", 4, 1]}	408	168	\N	0	\N	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:03.449146	2200-01-01 00:00:00	\N	\N	\N	\N
5	1	completed	f	3	3	3	86400	\N	{}	0	0	3	3	{}	{"loss": ["77/2", 32, 3]}	1224	504	v0	1	cpu	{"clipping_norm": 1.0, "clipped_count": 0}	v1	\N	\N	running	1	2026-12-26 05:26:03.168734	2200-01-01 00:00:00	\N	2026-12-26 05:26:03.335533	2026-12-26 05:26:03.39636	2026-12-26 05:26:03.423153
16	2	aggregating	f	2	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["21/2", 16, 2]}	816	336	v1	1	\N	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:09.816588	\N	\N	2026-12-26 05:26:11.333312	\N	\N
18	2	failed	f	2	2	2	\N	\N	{}	0	0	0	0	{}	{}	0	0	\N	0	\N	{}	\N	the run was rolled back to v1	\N	paused	1	2026-12-26 05:26:10.297016	\N	\N	\N	\N	2026-12-26 05:26:11.381984
18	1	completed	f	2	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	816	336	v0	1	cpu	{}	v1	\N	\N	running	1	2026-12-26 05:26:10.109136	\N	\N	2026-12-26 05:26:10.207633	2026-12-26 05:26:10.236218	2026-12-26 05:26:10.264292
19	1	aggregating	f	2	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	17008	16528	v0	2	cpu	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:10.456309	\N	\N	2026-12-26 05:26:10.563198	2026-12-26 05:26:10.595026	\N
20	1	aggregating	f	2	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	17008	16528	v0	2	cpu	{}	\N	\N	\N	\N	\N	2026-12-26 05:26:10.761626	\N	\N	2026-12-26 05:26:10.869777	2026-12-26 05:26:10.899372	\N
17	1	completed	f	1	2	2	\N	\N	{}	0	0	2	2	{}	{"loss": ["37/2", 16, 2]}	816	336	v0	1	cpu	{}	v1	\N	{"state": "pending", "at": "2026-12-26T05:26:11.353886+00:00"}	finished	1	2026-12-26 05:26:09.879943	\N	\N	2026-12-26 05:26:09.968173	2026-12-26 05:26:09.997093	2026-12-26 05:26:10.017134
\.

COPY public.runs (id, name, state, reason, spec, layout, revision, round_limit, completed_rounds, opened_rounds, ended_rounds, versions, latest, best, epsilon, evaluators, contract_counts, rejections, bytes_uploaded, bytes_downloaded, created_at, started_at, paused_at, finish_by, ended_at) FROM stdin;
13	sum	running	\N	{"filters": [], "aggregator": {"type": "sum"}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "sum", "rounds": 3, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 2585966243, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"counts": ["I64", [4]], "total": ["F64", [2]]}	63457c8a5e5a4d0e944368347a8c0d8e	3	1	2	1	2	v1	\N	\N	0	{}	{}	832	352	2026-12-26 05:26:08.737994	2026-12-26 05:26:08.772818	\N	\N	\N
14	krum	running	\N	{"filters": [{"type": "zero", "norm": "adaptive"}], "aggregator": {"type": "krum", "byzantine": 1, "keep": 2}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "krum", "rounds": 2, "sites": ["a", "b", "c", "d", "e"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 1566278506, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"steps": ["I64", [4]], "bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	a033efb042fe41698241ed7aeb7f58e2	2	1	2	1	2	v1	\N	\N	0	{}	{}	2480	1320	2026-12-26 05:26:09.006912	2026-12-26 05:26:09.045418	\N	\N	\N
16	round-queued	running	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "yogi", "lr": 0.1, "eps": 0.001, "beta1": 0.9, "beta2": 0.99}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "round-queued", "rounds": 2, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 2212978642, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	ae8dfe88995e492b8254aca041649952	2	1	2	1	2	v1	\N	\N	0	{}	{}	816	336	2026-12-26 05:26:09.59496	2026-12-26 05:26:09.634445	\N	\N	\N
17	verification-pending	finished	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "verification-pending", "rounds": 1, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 1653774353, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 1, "keep_models": null, "data": null, "contract": null}	{"bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	badf82aad242481d999801434218b555	1	1	1	1	2	v1	\N	\N	0	{}	{}	816	336	2026-12-26 05:26:09.840748	2026-12-26 05:26:09.876442	\N	\N	2026-12-26 05:26:10.023359
19	shards-surveyed	running	\N	{"filters": [], "aggregator": {"type": "by_norm"}, "optimizer": {"type": "lagged", "share": 0.5}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "shards-surveyed", "rounds": 2, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 1291612590, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"w": ["F32", [2048]]}	87bbb440a1a247b9b27c9aa5e840ad6c	2	0	1	0	1	v0	\N	\N	0	{}	{}	0	0	2026-12-26 05:26:10.413826	2026-12-26 05:26:10.453	\N	\N	\N
18	local-pending	running	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "local-pending", "rounds": 1, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 1796716166, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": {"every": 1, "cross_site": true, "deadline": 86400.0}, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	f07b73ed4b544a0db60b41fb06c000ca	1	1	2	2	2	v1	\N	\N	2	{}	{}	816	336	2026-12-26 05:26:10.069359	2026-12-26 05:26:10.106402	\N	2200-01-01 00:00:00	\N
6	private	running	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": {"noise_multiplier": 2.0, "clip_norm": 3.0, "delta": 1e-05, "max_epsilon": 4.0}, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "private", "rounds": 10, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 703077327, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"w": ["F32", [2048]]}	e334fb8ff05f4ab096ab4a6c495e11c0	3	1	2	1	2	v1	\N	1.9930948201395624	0	{}	{}	17008	16528	2026-12-26 05:26:05.064893	2026-12-26 05:26:05.098213	\N	\N	\N
2	cancelled	cancelled	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "cancelled", "rounds": 3, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 3841437444, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": 1, "data": null, "contract": null}	{"bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	47a71e96a002443da51a92038a334535	3	2	3	3	3	v2	\N	\N	0	{}	{}	2048	840	2026-12-26 05:26:01.890326	2026-12-26 05:26:01.93046	\N	\N	2026-12-26 05:26:02.532076
5	adam	running	\N	{"filters": [{"type": "clip", "norm": "adaptive"}], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "adam", "lr": 0.1, "eps": 0.001, "beta1": 0.9, "beta2": 0.99, "bias_correction": true}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "adam", "rounds": 3, "sites": ["a", "b", "c"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": 86400.0, "grace": null, "sample": null, "seed": 1955407317, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	82659fdfd1204bbfb0b6053f7386d216	3	1	2	1	2	v1	\N	\N	0	{}	{"tensor_mismatch": 1}	1224	504	2026-12-26 05:26:03.12694	2026-12-26 05:26:03.165198	\N	\N	\N
4	rolled-back	paused	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.5}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "rolled-back", "rounds": 3, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 1268009098, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	3a9b2202f8df41d38876b9dfed32c0b3	3	2	3	3	3	v1	\N	\N	0	{}	{}	1632	672	2026-12-26 05:26:02.65747	2026-12-26 05:26:02.695747	2026-12-26 05:26:03.082836	\N	\N
11	sampled	running	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "sampled", "rounds": 3, "sites": ["a", "b", "c", "d"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": 2, "seed": 7, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	0970db7fbf2246db8f2f737729a7486e	3	0	1	0	1	v0	\N	\N	0	{}	{}	0	0	2026-12-26 05:26:08.351857	2026-12-26 05:26:08.386269	\N	\N	\N
12	bfloat16	running	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "adam", "lr": 0.004, "eps": 0.001, "beta1": 0.9, "beta2": 0.99, "bias_correction": true}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "bfloat16", "rounds": 4, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 3133053516, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"w": ["BF16", [256]]}	55c17ab608184bba835a949bd8e810e4	4	1	2	1	2	v1	\N	\N	0	{}	{}	1648	1168	2026-12-26 05:26:08.458489	2026-12-26 05:26:08.490212	\N	\N	\N
15	int8	running	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [], "frozen": ["fixed"], "buffers": ["*running_mean", "*running_var"], "name": "int8", "rounds": 1, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 3878671842, "max_staleness": null, "config": {}, "local": [], "compression": "int8", "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"bn.running_mean": ["F32", [2]], "fixed": ["F32", [2]], "w": ["F32", [2, 3]]}	3ef90e19130243ae9b298f766a3e61b8	1	0	1	0	1	v0	\N	\N	0	{}	{}	0	0	2026-12-26 05:26:09.491947	2026-12-26 05:26:09.526654	\N	\N	\N
1	finished	finished	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": ["update_norm", "cosine", "aggregate_norm"], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "finished", "rounds": 2, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 2102007490, "max_staleness": null, "config": {"lr": 0.05, "shape": {"$type": "tuple", "value": [2, 3]}, "prior": {"$type": "array", "dtype": "float64", "shape": [2], "value": "AAAAAAAAAAAAAAAAAADwPw=="}, "note": "bl\\u00e5b\\u00e6r\\\\n\\t\\u0000"}, "local": [], "compression": null, "device": "auto", "evaluate": {"every": 1, "cross_site": true, "deadline": 3600.0}, "best": {"metric": "loss", "mode": "min"}, "keep_updates": 1, "keep_models": null, "data": {"uri": "file:{site}.csv", "uris": null, "type": {"age": {"dtype": "float32", "shape": [null], "nullable": false}}, "transform": null}, "contract": {"update": {"metrics": {"loss": {"required": true, "nullable": false, "type": "number"}}, "extras": {}, "blocked": ["ssn*"]}, "report": null}}	{"bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	69ed800116c14e948b8aab4ea60a8417	2	2	2	2	3	v2	v2	\N	2	{"update": {"calls": 4}, "report": {"calls": 6}}	{}	1632	672	2026-12-26 05:25:59.308571	2026-12-26 05:25:59.472451	\N	\N	2026-12-26 05:26:01.65771
8	update-in-parts	running	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "update-in-parts", "rounds": 1, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 3614624513, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	7798af7b11fc4ebeaf2341612c782b5e	1	0	1	0	1	v0	\N	\N	0	{}	{}	0	0	2026-12-26 05:26:07.739833	2026-12-26 05:26:07.770361	\N	\N	\N
9	model-in-parts	created	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "model-in-parts", "rounds": 1, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 2717968753, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	\N	37c5fdc0332942c9a979dabb4f1ee9a5	1	0	0	0	0	\N	\N	\N	0	{}	{}	0	0	2026-12-26 05:26:07.838948	\N	\N	\N	\N
7	async	running	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "async", "rounds": 3, "sites": ["c", "a", "b"], "mode": "async", "updates_per_round": 2, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 4219586551, "max_staleness": 5, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	1658227d78d24cf6b3198d79dc7f9dda	3	1	2	1	2	v1	\N	\N	0	{}	{}	816	336	2026-12-26 05:26:07.440755	2026-12-26 05:26:07.470362	\N	\N	\N
10	last-reports	running	\N	{"filters": [], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "last-reports", "rounds": 2, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 1830477302, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": {"every": 1, "cross_site": false, "deadline": 86400.0}, "best": {"metric": "loss", "mode": "max"}, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"bn.running_mean": ["F32", [2]], "w": ["F32", [2, 3]]}	e0529461abdc43788139dd4da3014661	2	2	2	2	3	v2	v1	\N	2	{}	{}	1632	672	2026-12-26 05:26:07.8635	2026-12-26 05:26:07.898001	\N	2200-01-01 00:00:00	\N
20	shards-combined	running	\N	{"filters": [{"type": "halve"}], "aggregator": {"type": "mean", "weighted": true}, "optimizer": {"type": "sgd", "lr": 1.0, "momentum": 0.0}, "privacy": null, "measurements": [{"type": "largest", "tensor": "w"}], "frozen": [], "buffers": ["*running_mean", "*running_var"], "name": "shards-combined", "rounds": 2, "sites": ["a", "b"], "mode": "sync", "updates_per_round": null, "min_updates": null, "deadline": null, "grace": null, "sample": null, "seed": 316073304, "max_staleness": null, "config": {}, "local": [], "compression": null, "device": "auto", "evaluate": null, "best": null, "keep_updates": 0, "keep_models": null, "data": null, "contract": null}	{"w": ["F32", [2048]]}	3b362b552c984c05bfb2a1a164363c29	2	0	1	0	1	v0	\N	\N	0	{}	{}	0	0	2026-12-26 05:26:10.721923	2026-12-26 05:26:10.758698	\N	\N	\N
\.

COPY public.sites (id, name, created_at, last_seen_at) FROM stdin;
1	a	2026-12-26 05:25:52.780388	2026-12-26 05:26:10.500963
2	b	2026-12-26 05:25:52.780398	2026-12-26 05:26:10.552258
3	c	2026-12-26 05:25:52.7804	2026-12-26 05:26:09.188491
4	d	2026-12-26 05:25:52.7804	2026-12-26 05:26:09.23809
5	e	2026-12-26 05:25:52.780404	2026-12-26 05:26:09.473379
\.

COPY public.tasks (id, uid, run_id, site, kind, state, round, evaluation_id, model, completed_rounds, last_counted, last_accepted, progress, failure, rejection, created_at, failed_at, ended_at) FROM stdin;
1	492264aa44a048e78c252f00b33a7bf0	1	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:25:59.669343	\N	2026-12-26 05:25:59.819711
2	122b9647248f4633b1ef523c5adcfd8d	1	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:25:59.901429	\N	2026-12-26 05:25:59.963735
3	463776f4c4b94398a2e9830ccbd2b467	1	a	evaluate	answered	\N	1	v1	1	492264aa44a048e78c252f00b33a7bf0	\N	\N	\N	\N	2026-12-26 05:26:00.910258	\N	2026-12-26 05:26:00.929825
4	2b3c5926ce2841099103525d83758749	1	b	evaluate	answered	\N	1	v1	1	122b9647248f4633b1ef523c5adcfd8d	\N	\N	\N	\N	2026-12-26 05:26:00.97217	\N	2026-12-26 05:26:01.002483
5	79d233ba268d43d4825a249b4af70e09	1	a	train	answered	2	\N	v1	1	492264aa44a048e78c252f00b33a7bf0	\N	\N	\N	\N	2026-12-26 05:26:01.07726	\N	2026-12-26 05:26:01.118362
6	ac35750e16b845b4a5209582bce4f30e	1	b	train	answered	2	\N	v1	1	122b9647248f4633b1ef523c5adcfd8d	\N	\N	\N	\N	2026-12-26 05:26:01.152548	\N	2026-12-26 05:26:01.199321
7	38a7b133a6b942cf9c96c61bbca0064b	1	a	evaluate	answered	\N	2	v2	2	79d233ba268d43d4825a249b4af70e09	\N	\N	\N	\N	2026-12-26 05:26:01.43177	\N	2026-12-26 05:26:01.452332
8	41a2709756504440b8a30399129969a6	1	b	evaluate	answered	\N	2	v2	2	ac35750e16b845b4a5209582bce4f30e	\N	\N	\N	\N	2026-12-26 05:26:01.487492	\N	2026-12-26 05:26:01.505588
9	b0436dfdd2f845c7ac1783b7b3f5428d	1	a	evaluate	answered	\N	3	local-a-2	2	492264aa44a048e78c252f00b33a7bf0	\N	\N	\N	\N	2026-12-26 05:26:01.574945	\N	2026-12-26 05:26:01.593194
10	1e14eb17537f4f268c7746991dd61a32	1	b	evaluate	answered	\N	3	local-a-2	2	122b9647248f4633b1ef523c5adcfd8d	\N	\N	\N	\N	2026-12-26 05:26:01.628609	\N	2026-12-26 05:26:01.646529
11	3b36556599204cad90caf0b67e70ea56	2	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:01.958264	\N	2026-12-26 05:26:02.011782
12	ec158668304a4ca4b488a8aa6cd35cc9	2	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:02.028861	\N	2026-12-26 05:26:02.064498
13	3340943fefed4909874918165effb9cc	2	a	train	answered	2	\N	v1	1	3b36556599204cad90caf0b67e70ea56	\N	\N	\N	\N	2026-12-26 05:26:02.248349	\N	2026-12-26 05:26:02.284198
14	847e9429223a4432ae73036cff5ba837	2	b	train	answered	2	\N	v1	1	ec158668304a4ca4b488a8aa6cd35cc9	\N	\N	\N	\N	2026-12-26 05:26:02.29881	\N	2026-12-26 05:26:02.34694
15	2aa147872fc44d6096da28260abf6eb5	2	a	train	answered	3	\N	v2	2	3340943fefed4909874918165effb9cc	\N	\N	\N	\N	2026-12-26 05:26:02.481878	\N	2026-12-26 05:26:02.521464
16	323ab3478f84478fbdc4e4ed41de1c7c	4	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:02.730304	\N	2026-12-26 05:26:02.774499
17	4bbf69e6d7ab49f0abc7a0f82e972a32	4	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:02.786462	\N	2026-12-26 05:26:02.810887
18	804aa7c3bb50450693e5ae5255e045d7	4	a	train	answered	2	\N	v1	1	323ab3478f84478fbdc4e4ed41de1c7c	\N	\N	\N	\N	2026-12-26 05:26:02.913799	\N	2026-12-26 05:26:02.939439
19	032bf81e8da54695b9eecc7a57e762e6	4	b	train	answered	2	\N	v1	1	4bbf69e6d7ab49f0abc7a0f82e972a32	\N	\N	\N	\N	2026-12-26 05:26:02.949816	\N	2026-12-26 05:26:02.984405
20	f5045869ca9b4dbd88fa731d0ec20d3d	5	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:03.191535	\N	2026-12-26 05:26:03.23233
21	6898039ca612494da8956d86cef78b6e	5	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:03.249673	\N	2026-12-26 05:26:03.284096
22	91482b30220a4c79b50b318649acc2d2	5	c	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:03.299847	\N	2026-12-26 05:26:03.33505
23	19013c8bca264c47afdf623c752b4aee	5	a	train	answered	2	\N	v1	1	f5045869ca9b4dbd88fa731d0ec20d3d	\N	\N	\N	\N	2026-12-26 05:26:03.476527	\N	2026-12-26 05:26:03.512432
24	12cbdc7b3420468e8d0df6e1f2b88b2d	5	b	train	open	2	\N	v1	1	6898039ca612494da8956d86cef78b6e	\N	{"fraction": 0.5, "message": "epoch 1 of 2", "at": "2026-12-26T05:26:03.553226+00:00"}	\N	{"code": "tensor_mismatch", "detail": "tensor 'w' has shape [1]; the model's is [2, 3]"}	2026-12-26 05:26:03.540107	\N	\N
26	dd536101ebca4931ae421be7a9c96eae	6	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:05.119519	\N	2026-12-26 05:26:05.163226
27	8b179cb41b1a4199902a7e5bd4228178	6	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:05.177766	\N	2026-12-26 05:26:05.212709
28	3dcd39d4eabc443f807834b9046e38ae	6	a	train	answered	2	\N	v1	1	dd536101ebca4931ae421be7a9c96eae	\N	\N	\N	\N	2026-12-26 05:26:07.39897	\N	2026-12-26 05:26:07.430319
29	130cd1847bc14f0ca5e2d2fcdd08503c	7	c	train	open	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:07.490788	\N	\N
31	8d8906c3b2694235948fa8a3acb89578	7	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:07.513641	\N	2026-12-26 05:26:07.548125
30	ccb956382f8344c9b04bb7d2ab7624bb	7	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:07.502558	\N	2026-12-26 05:26:07.58213
32	fcc393a61f6e464db121e72667089062	7	a	train	answered	2	\N	v1	1	8d8906c3b2694235948fa8a3acb89578	\N	\N	\N	\N	2026-12-26 05:26:07.702978	\N	2026-12-26 05:26:07.73076
33	e7f99aedca46444d9d713c2b0d12854c	8	a	train	open	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:07.790556	\N	\N
34	774ff004dc894df082939840e6e06a76	10	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:07.916976	\N	2026-12-26 05:26:07.949083
35	394412b7df6e468289de09a6c4177ebf	10	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:07.962067	\N	2026-12-26 05:26:07.994209
36	920f47a5274c4cb099134f9bec53fe8a	10	a	evaluate	answered	\N	4	v1	1	774ff004dc894df082939840e6e06a76	\N	\N	\N	\N	2026-12-26 05:26:08.081681	\N	2026-12-26 05:26:08.097359
37	719675fe69d34e80b4e507bfc69c3df0	10	b	evaluate	answered	\N	4	v1	1	394412b7df6e468289de09a6c4177ebf	\N	\N	\N	\N	2026-12-26 05:26:08.11702	\N	2026-12-26 05:26:08.131818
38	3b151443ab2644e28ee8f1f502131c43	10	a	train	answered	2	\N	v1	1	774ff004dc894df082939840e6e06a76	\N	\N	\N	\N	2026-12-26 05:26:08.150766	\N	2026-12-26 05:26:08.18189
39	346152ffe2924007bd129e75b9f0440b	10	b	train	answered	2	\N	v1	1	394412b7df6e468289de09a6c4177ebf	\N	\N	\N	\N	2026-12-26 05:26:08.19602	\N	2026-12-26 05:26:08.224125
40	ec0749bc69ac41cdbe33889328056544	10	a	evaluate	answered	\N	5	v2	2	3b151443ab2644e28ee8f1f502131c43	\N	\N	\N	\N	2026-12-26 05:26:08.322021	\N	2026-12-26 05:26:08.337392
41	341c50b11a5a41a3affc887e4c4eb72e	11	c	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:08.418917	\N	2026-12-26 05:26:08.448857
42	2059e32f322c4e46885e57f787cf45e0	12	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:08.509518	\N	2026-12-26 05:26:08.542408
43	97ce656eaac04e7eb1f33e4633e2d20c	12	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:08.555225	\N	2026-12-26 05:26:08.586128
44	ac405035bbaa413381e6497aec55ef5f	12	a	train	answered	2	\N	v1	1	2059e32f322c4e46885e57f787cf45e0	\N	\N	\N	\N	2026-12-26 05:26:08.690152	\N	2026-12-26 05:26:08.727733
46	8a1f22ae75e7418d884dd2cc0308f587	13	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:08.837057	\N	2026-12-26 05:26:08.869996
47	3200bbb926264cf2aaff40ec75709624	13	a	train	answered	2	\N	v1	1	565b18306b3244ff90361d89a0789f0b	\N	\N	\N	\N	2026-12-26 05:26:08.966128	\N	2026-12-26 05:26:08.997332
48	b209d1f1adce4007bee5894905088352	14	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:09.06885	\N	2026-12-26 05:26:09.104689
50	e81c1b4713cf4766b2c996e82b9fb381	14	c	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:09.165803	\N	2026-12-26 05:26:09.198668
52	48d4aa4da1ad4b4c9805ba77a0c4de62	14	e	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:09.262377	\N	2026-12-26 05:26:09.296936
53	3c3b6f859040417e92103d74a79a5055	14	a	train	answered	2	\N	v1	1	b209d1f1adce4007bee5894905088352	\N	\N	\N	\N	2026-12-26 05:26:09.402474	\N	2026-12-26 05:26:09.435534
57	e01b7bf310a54f9aabfe285b9d6e1c4f	16	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:09.702328	\N	2026-12-26 05:26:09.735328
59	f3db8c2b44b841589ab044ffd5f11f31	17	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:09.936761	\N	2026-12-26 05:26:09.967968
61	1d6b20d62cf4436287b19a248d969849	18	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:10.172126	\N	2026-12-26 05:26:10.207429
62	50bcca895ad04c1f98fab51946cf178d	18	a	evaluate	answered	\N	6	v1	1	b9d29b1c2ca44be883aa6af6394b6863	\N	\N	\N	\N	2026-12-26 05:26:10.326816	\N	2026-12-26 05:26:10.343921
63	ad1177ddb17648b1956afa9965ac2cdb	18	b	evaluate	answered	\N	6	v1	1	1d6b20d62cf4436287b19a248d969849	\N	\N	\N	\N	2026-12-26 05:26:10.363206	\N	2026-12-26 05:26:10.380279
65	3e4c58d71eb24fce8ef2be6f45d58ef3	19	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:10.525576	\N	2026-12-26 05:26:10.562908
67	f7f09d7df2344ab1bdd2803fd42f412f	20	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:10.831318	\N	2026-12-26 05:26:10.869562
69	87dbec863a844fc5aae490e7125a06cf	16	b	train	answered	2	\N	v1	1	e01b7bf310a54f9aabfe285b9d6e1c4f	\N	\N	\N	\N	2026-12-26 05:26:11.298975	\N	2026-12-26 05:26:11.333125
45	565b18306b3244ff90361d89a0789f0b	13	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:08.79171	\N	2026-12-26 05:26:08.825524
49	e9fa295eaa734b8e96f6b07189a0dc30	14	b	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:09.118765	\N	2026-12-26 05:26:09.152736
51	141629c9eca44b8db157ab62f6dfe301	14	d	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:09.213671	\N	2026-12-26 05:26:09.248392
54	c02eac05803e4811a77efe1b610eee53	14	e	train	answered	2	\N	v1	1	48d4aa4da1ad4b4c9805ba77a0c4de62	\N	\N	\N	\N	2026-12-26 05:26:09.450501	\N	2026-12-26 05:26:09.482423
55	1481a065638b4e3ba6be9ceea98f8406	15	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:09.54733	\N	2026-12-26 05:26:09.584842
56	c7f38e663da849fda5a4b16cadf9df80	16	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:09.654339	\N	2026-12-26 05:26:09.688405
58	54f044950b914efdac365c79826f8e74	17	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:09.897547	\N	2026-12-26 05:26:09.926207
60	b9d29b1c2ca44be883aa6af6394b6863	18	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:10.12521	\N	2026-12-26 05:26:10.158717
64	aa1ca181f0324f8d8ebabd44bc4ad5e2	19	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:10.473696	\N	2026-12-26 05:26:10.512099
66	b65d2b4240a24dc2bee3a620ae674651	20	a	train	answered	1	\N	v0	0	\N	\N	\N	\N	\N	2026-12-26 05:26:10.778729	\N	2026-12-26 05:26:10.817105
68	42b2321e415f4638a3ace8cf1fbebc5f	16	a	train	answered	2	\N	v1	1	c7f38e663da849fda5a4b16cadf9df80	\N	\N	\N	\N	2026-12-26 05:26:11.240869	\N	2026-12-26 05:26:11.28286
25	981ee2b26e3b4bfc944159aeaa5c58fb	5	c	train	open	2	\N	v1	1	91482b30220a4c79b50b318649acc2d2	\N	\N	{"reason": "no column 'age'", "field": "age"}	\N	2026-12-26 05:26:03.58598	2020-01-01 00:00:00	\N
\.

COPY public.tokens (id, name, role, site, digest, issued_at, expires_at, revoked_at) FROM stdin;
1	site:a	site	a	5ccb66d6aaa5f80f8b79d4fa19f95d1e81ae1afe442efd093c4bdc2cb7c96ab8	2026-12-26 05:25:52.787511	\N	\N
2	site:b	site	b	6b3fc1a8623a804b3081c4aa1b5940446783ea5e10a5def73ff6f1fe4a9ccd21	2026-12-26 05:25:52.787517	\N	\N
3	site:c	site	c	3b3273061fd5ac573cd647e031a35ef995744db92f3af118f25a205cb3e02a98	2026-12-26 05:25:52.787518	\N	\N
4	site:d	site	d	edfb2ccd872e7d085be9c5d24574b86e9489a7fdfbebf0c0c7fac972989a49f8	2026-12-26 05:25:52.787519	\N	\N
5	site:e	site	e	16b13709b7a7c90769a39291a5eb4a0bc583c652cb326b3df0f1f0a3ffe911a1	2026-12-26 05:25:52.787519	\N	\N
6	lead	admin	\N	5ac5030892ec04c611631fa5b87c43e3b5568dd56ac9b78311306be1bc7bdecb	2026-12-26 05:25:59.051434	\N	\N
8	spare	site	a	03c2e0551858ee211eceef34e1b38654c837dbd54345b3f758bb88cbb97f362a	2026-12-26 05:25:59.116208	\N	\N
11	rotated	viewer	\N	4933458ef63adcd81d334a6aba3446e49e3e9bc8860928eb96780eb33b550025	2026-12-26 05:25:59.217382	\N	\N
9	revoked	admin	\N	c17285b5904bbee0ab5d01d0726e04ba30741e36556caed0ccd9cbb53ea9f799	2026-12-26 05:25:59.132463	\N	2026-12-26 05:25:59.248597
10	expired	admin	\N	b03c8cee08dd6f506298a2f899a7342eafb332437843658791b83e53ee1c8443	2026-12-26 05:25:59.160344	2020-01-01 00:00:00	\N
7	grafana	viewer	\N	49c5e6203ccc42628b29112a307e7031d0d1c7fc2473972858ffd7d93af05d73	2026-12-26 05:25:59.084783	2200-01-01 00:00:00	\N
\.

COPY public.updates (task_id, run_id, round, site, base, staleness, examples, delta, share, sha256, size, blob, weight, metrics, extras) FROM stdin;
5	1	2	a	v1	0	4	f	t	feeeeb8fa231a1c943c5b74de3d236dba1dc199fb6e84df3ef38fba8609e0268	408	7b1e9bcd3841414ea84bd54ab4287288/1798262761111-389cc2b4f0c94e9aa80b4fab74039360	0.25	{"loss": 0.5625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
6	1	2	b	v1	0	12	f	f	61673f56062716ba319b6c224b1671594ca1c47ea6c48ea8f1ce7ab79d70f467	408	7b1e9bcd3841414ea84bd54ab4287288/1798262761192-2b755db8e515474ebdb3484d5b2b29ee	0.75	{"loss": 0.6875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
1	1	1	a	v0	0	4	f	t	815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65	408	\N	0.25	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
2	1	1	b	v0	0	12	f	f	f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b	408	\N	0.75	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
13	2	2	a	v1	0	4	f	f	d02f907539135f59a33e2c863f1da0dc1d6a03bfadd3671af8f16223eedc701d	408	\N	0.25	{"loss": 0.5625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
14	2	2	b	v1	0	12	f	f	a1e4c072723495a9ab91a8ec6055ed3576c1054de65faa46b51cfec7e67b7b78	408	\N	0.75	{"loss": 0.6875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
11	2	1	a	v0	0	4	f	f	d7aa31bc9225e4e01942aac8a25beca1f32b27a7fae24c45f6b6420b3d97950e	408	\N	0.25	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
12	2	1	b	v0	0	12	f	f	38ecc8bcb13161f4ee00c8b1dce3e25d45723c7010db0d998fd3dd10ac443a66	408	\N	0.75	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
15	2	3	a	v2	0	4	f	f	95706adb91d0887e8709eccbf1c7bb299813c54640b9aae4a7446f6fd8b9f6da	416	\N	\N	{"loss": 0.3958333333333333}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
23	5	2	a	v1	0	4	f	f	9f240363ba52b7749a3e8fde068b0f8fe89303e2e2fc11bf4d3037b7edbac81a	408	7b1e9bcd3841414ea84bd54ab4287288/1798262763505-67d75964d9c348878b2ee644529411f4	\N	{"loss": 0.5625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
16	4	1	a	v0	0	4	f	f	815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65	408	\N	0.25	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
17	4	1	b	v0	0	12	f	f	f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b	408	\N	0.75	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
18	4	2	a	v1	0	4	f	f	feeeeb8fa231a1c943c5b74de3d236dba1dc199fb6e84df3ef38fba8609e0268	408	\N	0.25	{"loss": 0.5625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
19	4	2	b	v1	0	12	f	f	61673f56062716ba319b6c224b1671594ca1c47ea6c48ea8f1ce7ab79d70f467	408	\N	0.75	{"loss": 0.6875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
20	5	1	a	v0	0	4	f	f	815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65	408	\N	0.125	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
21	5	1	b	v0	0	12	f	f	f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b	408	\N	0.375	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
28	6	2	a	v1	0	4	f	f	e8f12daa12ee664446058c1d6fd05f1692a36d3f0241ed0cb6f8c169a2b0296e	8504	7b1e9bcd3841414ea84bd54ab4287288/1798262767425-cb8455998eca46639a2c1207f954395a	\N	{"loss": 0.5625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
26	6	1	a	v0	0	4	f	f	d7d18f3e2257382bf46c309355403ed5bd3afe4e5d261c22a9f47e67d90b6e17	8504	\N	0.5	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
22	5	1	c	v0	0	16	f	f	280ef2f5127dbbc6466b5ceab705dae485d417ed70d12e587b3881b234114652	408	\N	0.5	{"loss": 1.25}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
27	6	1	b	v0	0	12	f	f	da79f148f624ba11be232b907740edacbcd3a261f3b3b028f9d6b36ce97c1a5b	8504	\N	0.5	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
31	7	1	a	v0	0	4	f	f	815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65	408	\N	0.25	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
30	7	1	b	v0	0	12	f	f	f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b	408	\N	0.75	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
32	7	2	a	v1	0	4	f	f	feeeeb8fa231a1c943c5b74de3d236dba1dc199fb6e84df3ef38fba8609e0268	408	7b1e9bcd3841414ea84bd54ab4287288/1798262767726-428131cb1d6b4f2eac21d07a520a6521	\N	{"loss": 0.5625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
57	16	1	b	v0	0	12	f	f	f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b	408	\N	0.75	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
34	10	1	a	v0	0	4	f	f	815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65	408	\N	0.25	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
39	10	2	b	v1	0	12	f	f	61673f56062716ba319b6c224b1671594ca1c47ea6c48ea8f1ce7ab79d70f467	408	\N	0.75	{"loss": 0.6875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
59	17	1	b	v0	0	12	f	f	f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b	408	7b1e9bcd3841414ea84bd54ab4287288/1798262769962-15fb786f2f7c408b958b9bc0ca4ab25c	0.75	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
43	12	1	b	v0	0	12	f	f	95a26b1fcf33d5362d648bccbf077e2cdddb2f09230a619586a69c7714ee9efe	824	\N	0.75	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
44	12	2	a	v1	0	4	f	f	30811e1c582b57505397b78d0c7288a938cdf766266763d2184841ed9b244975	824	7b1e9bcd3841414ea84bd54ab4287288/1798262768722-589f9f9d094e478b9604a41e7c7eb15b	\N	{"loss": 0.5625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
48	14	1	a	v0	0	4	f	f	7d2669f45fe70fe84286e8e7dde0f6822425749bf7290e2fb12ff7b30c63f151	496	\N	0	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
46	13	1	b	v0	0	12	f	f	d2752116de03c36b32f45bf08e4cb812a7f9c9e5a266ee8ea3c6cf6d8f9c0703	416	\N	1	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
47	13	2	a	v1	0	4	f	f	4737aee7bea73979a0293a3e7c152bbb97af92ff287b705800c06db3d0611072	416	7b1e9bcd3841414ea84bd54ab4287288/1798262768992-90787f84f48f44118193d21fe55eb7ef	\N	{"loss": 0.5625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
50	14	1	c	v0	0	16	f	f	8968482f6b4796042c964b16c03ef5b067b8941e1458eee48200cddc81693a98	496	\N	0.5	{"loss": 1.25}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
52	14	1	e	v0	0	24	f	f	fe37bfcc7c1362ca54c3e7f1bb50c7700ea9a8eef96c9a56d15b7fbe1d3df4f6	496	\N	0.5	{"loss": 1.375}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
53	14	2	a	v1	0	4	f	f	d5857e99d17e0f83cc790db13e68e017273403663dbdeb3f66aa3abe44ff1e03	496	7b1e9bcd3841414ea84bd54ab4287288/1798262769430-11592a7b70234ba4a77023c30372640d	\N	{"loss": 0.5625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
65	19	1	b	v0	0	12	f	f	da79f148f624ba11be232b907740edacbcd3a261f3b3b028f9d6b36ce97c1a5b	8504	7b1e9bcd3841414ea84bd54ab4287288/1798262770557-d3c43231fe1f40cd81f27df29fe852ce	\N	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
67	20	1	b	v0	0	12	f	f	da79f148f624ba11be232b907740edacbcd3a261f3b3b028f9d6b36ce97c1a5b	8504	7b1e9bcd3841414ea84bd54ab4287288/1798262770864-9cc6d477ea7e410889d2d8858e1e2fd0	\N	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
61	18	1	b	v0	0	12	f	f	f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b	408	\N	0.75	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
69	16	2	b	v1	0	12	f	f	b8e79cbba7d7fcb91993581cc1f131fcd68936fbf8fe658ebf51809be8303a5d	408	7b1e9bcd3841414ea84bd54ab4287288/1798262771328-65f5d85bd4c24ddaa3e282adad82e67a	\N	{"loss": 0.6875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
35	10	1	b	v0	0	12	f	f	f5b8ea968b36112a103f7b19343a2f64759d74d6e7802e27d024160216557a6b	408	\N	0.75	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
38	10	2	a	v1	0	4	f	f	feeeeb8fa231a1c943c5b74de3d236dba1dc199fb6e84df3ef38fba8609e0268	408	\N	0.25	{"loss": 0.5625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
41	11	1	c	v0	0	16	f	f	280ef2f5127dbbc6466b5ceab705dae485d417ed70d12e587b3881b234114652	408	7b1e9bcd3841414ea84bd54ab4287288/1798262768444-b3a40745b5ed4d95899cbd6c0bced52d	\N	{"loss": 1.25}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
42	12	1	a	v0	0	4	f	f	5d7dc4e23b51893f417a683cc211dca71f6440a8e85a93c26beed6f8e662d823	824	\N	0.25	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
45	13	1	a	v0	0	4	f	f	2c18a26d68673983bed469781dfb2e81025103c729e918e929b8b14b5d05a908	416	\N	1	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
49	14	1	b	v0	0	12	f	f	30d145ba753cc2bebf63e6074cc63139c230522bd667e3aae49809b5bfac2a81	496	\N	0	{"loss": 1.1875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
51	14	1	d	v0	0	8	f	f	4846ea4df522a9098e7754d1e4949f479db5ff73aa81b40929a8c405b6aa53a3	496	\N	0	{"loss": 1.125}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
54	14	2	e	v1	0	24	f	f	dbb6128d4df7db9c31abb516bce7cca7477a4fa9daa0a7138b14d17e7144f19a	496	7b1e9bcd3841414ea84bd54ab4287288/1798262769477-b4c2f07d1cd948ff95a82c98583a607a	\N	{"loss": 0.875}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
55	15	1	a	v0	0	4	t	f	bb3fae5b77bbb980897ad7a543879d843662ba3cfaea89e9b2264bd7a64662de	466	7b1e9bcd3841414ea84bd54ab4287288/1798262769579-04540dfa043e4e15811a628c17786c5a	\N	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
56	16	1	a	v0	0	4	f	f	815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65	408	\N	0.25	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
58	17	1	a	v0	0	4	f	f	815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65	408	7b1e9bcd3841414ea84bd54ab4287288/1798262769922-f61b7492276b44e59eb37983a37c40ef	0.25	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
60	18	1	a	v0	0	4	f	t	815294c4039b09ce76a211701e0b8d7ca5ca5f01657b461a9defd9610d916e65	408	7b1e9bcd3841414ea84bd54ab4287288/1798262770153-9370449963fa4d2f8c18664451583c8c	0.25	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
64	19	1	a	v0	0	4	f	f	d7d18f3e2257382bf46c309355403ed5bd3afe4e5d261c22a9f47e67d90b6e17	8504	7b1e9bcd3841414ea84bd54ab4287288/1798262770507-5fe07a90ad2d47fa9c69c0f018f312a3	\N	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
66	20	1	a	v0	0	4	f	f	d7d18f3e2257382bf46c309355403ed5bd3afe4e5d261c22a9f47e67d90b6e17	8504	7b1e9bcd3841414ea84bd54ab4287288/1798262770811-f455af7df63c41829ba0268c746fae6c	\N	{"loss": 1.0625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
68	16	2	a	v1	0	4	f	f	0997a05866a3878c75d6b0aeb0cfbe0faa74b8e0db6a87ed61ea4dc439cab52a	408	7b1e9bcd3841414ea84bd54ab4287288/1798262771277-de2a04cc422f4de7b511a42c49fc5d0e	\N	{"loss": 0.5625}	{"classes": {"$type": "array", "dtype": "int64", "shape": [3], "value": "AAAAAAAAAAABAAAAAAAAAAIAAAAAAAAA"}, "ages": {"$type": "tuple", "value": [18, 90]}}
\.

COPY public.workers (id, name, host, device, hardware, jobs_done, job_seconds, bytes_written, started_at, last_seen_at) FROM stdin;
1	localhost:13789	localhost	cpu	cpu	18	2.0519713390000334	13541	2026-12-26 05:25:55.808546	2020-01-01 00:00:00
2	localhost:13797	localhost	cpu	cpu	13	2.121006540000053	34108	2026-12-26 05:25:58.986594	2020-01-01 00:00:00
\.

SELECT pg_catalog.setval('public.evaluations_id_seq', 6, true);

SELECT pg_catalog.setval('public.events_id_seq', 224, true);

SELECT pg_catalog.setval('public.jobs_id_seq', 36, true);

SELECT pg_catalog.setval('public.models_id_seq', 37, true);

SELECT pg_catalog.setval('public.runs_id_seq', 20, true);

SELECT pg_catalog.setval('public.sites_id_seq', 5, true);

SELECT pg_catalog.setval('public.tasks_id_seq', 69, true);

SELECT pg_catalog.setval('public.tokens_id_seq', 11, true);

SELECT pg_catalog.setval('public.workers_id_seq', 2, true);

ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);

ALTER TABLE ONLY public.aliases
    ADD CONSTRAINT pk_aliases PRIMARY KEY (run_id, name);

ALTER TABLE ONLY public.evaluations
    ADD CONSTRAINT pk_evaluations PRIMARY KEY (id);

ALTER TABLE ONLY public.evaluators
    ADD CONSTRAINT pk_evaluators PRIMARY KEY (run_id, site);

ALTER TABLE ONLY public.events
    ADD CONSTRAINT pk_events PRIMARY KEY (id);

ALTER TABLE ONLY public.installation
    ADD CONSTRAINT pk_installation PRIMARY KEY (id);

ALTER TABLE ONLY public.invitations
    ADD CONSTRAINT pk_invitations PRIMARY KEY (run_id, round, site);

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT pk_jobs PRIMARY KEY (id);

ALTER TABLE ONLY public.models
    ADD CONSTRAINT pk_models PRIMARY KEY (id);

ALTER TABLE ONLY public.parts
    ADD CONSTRAINT pk_parts PRIMARY KEY (run_id, target, number);

ALTER TABLE ONLY public.reports
    ADD CONSTRAINT pk_reports PRIMARY KEY (task_id);

ALTER TABLE ONLY public.rounds
    ADD CONSTRAINT pk_rounds PRIMARY KEY (run_id, number);

ALTER TABLE ONLY public.runs
    ADD CONSTRAINT pk_runs PRIMARY KEY (id);

ALTER TABLE ONLY public.sites
    ADD CONSTRAINT pk_sites PRIMARY KEY (id);

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT pk_tasks PRIMARY KEY (id);

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT pk_tokens PRIMARY KEY (id);

ALTER TABLE ONLY public.updates
    ADD CONSTRAINT pk_updates PRIMARY KEY (task_id);

ALTER TABLE ONLY public.workers
    ADD CONSTRAINT pk_workers PRIMARY KEY (id);

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT uq_jobs_run_id_round_stage_shard UNIQUE (run_id, round, stage, shard);

ALTER TABLE ONLY public.models
    ADD CONSTRAINT uq_models_run_id_name UNIQUE (run_id, name);

ALTER TABLE ONLY public.models
    ADD CONSTRAINT uq_models_run_id_round UNIQUE (run_id, round);

ALTER TABLE ONLY public.runs
    ADD CONSTRAINT uq_runs_name UNIQUE (name);

ALTER TABLE ONLY public.sites
    ADD CONSTRAINT uq_sites_name UNIQUE (name);

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT uq_tasks_evaluation_id_site UNIQUE (evaluation_id, site);

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT uq_tasks_uid UNIQUE (uid);

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT uq_tokens_digest UNIQUE (digest);

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT uq_tokens_name UNIQUE (name);

ALTER TABLE ONLY public.updates
    ADD CONSTRAINT uq_updates_run_id_round_site UNIQUE (run_id, round, site);

ALTER TABLE ONLY public.workers
    ADD CONSTRAINT uq_workers_name UNIQUE (name);

CREATE INDEX ix_evaluations_in_matrix ON public.evaluations USING btree (run_id) WHERE (final OR requested);

CREATE INDEX ix_evaluations_open ON public.evaluations USING btree (run_id, id) WHERE (closed_at IS NULL);

CREATE INDEX ix_evaluations_run_id_model ON public.evaluations USING btree (run_id, model);

CREATE INDEX ix_events_run_id_id ON public.events USING btree (run_id, id);

CREATE INDEX ix_models_kept ON public.models USING btree (run_id, id) WHERE (blob IS NOT NULL);

CREATE INDEX ix_models_run_id_id ON public.models USING btree (run_id, id);

CREATE INDEX ix_models_scored ON public.models USING btree (run_id, score) WHERE ((score IS NOT NULL) AND (blob IS NOT NULL));

CREATE INDEX ix_reports_run_id_model_site ON public.reports USING btree (run_id, model, site);

CREATE INDEX ix_rounds_live ON public.rounds USING btree (run_id, number) WHERE (ended_at IS NULL);

CREATE UNIQUE INDEX ix_tasks_open ON public.tasks USING btree (run_id, site, kind) WHERE (ended_at IS NULL);

CREATE INDEX ix_tasks_run_id_model_site_id ON public.tasks USING btree (run_id, model, site, id);

CREATE INDEX ix_tasks_run_id_round_id ON public.tasks USING btree (run_id, round, id);

CREATE INDEX ix_tasks_run_id_site_kind_id ON public.tasks USING btree (run_id, site, kind, id);

CREATE INDEX ix_tokens_site ON public.tokens USING btree (site);

CREATE INDEX ix_updates_kept ON public.updates USING btree (run_id, round) WHERE (blob IS NOT NULL);

CREATE INDEX ix_updates_run_id_site_round ON public.updates USING btree (run_id, site, round);

ALTER TABLE ONLY public.aliases
    ADD CONSTRAINT fk_aliases_run_id_model FOREIGN KEY (run_id, model) REFERENCES public.models(run_id, name) ON DELETE CASCADE;

ALTER TABLE ONLY public.evaluations
    ADD CONSTRAINT fk_evaluations_run_id_model FOREIGN KEY (run_id, model) REFERENCES public.models(run_id, name) ON DELETE CASCADE;

ALTER TABLE ONLY public.evaluators
    ADD CONSTRAINT fk_evaluators_run_id FOREIGN KEY (run_id) REFERENCES public.runs(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.evaluators
    ADD CONSTRAINT fk_evaluators_site FOREIGN KEY (site) REFERENCES public.sites(name);

ALTER TABLE ONLY public.events
    ADD CONSTRAINT fk_events_run_id FOREIGN KEY (run_id) REFERENCES public.runs(id) ON DELETE SET NULL;

ALTER TABLE ONLY public.invitations
    ADD CONSTRAINT fk_invitations_run_id_round FOREIGN KEY (run_id, round) REFERENCES public.rounds(run_id, number) ON DELETE CASCADE;

ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT fk_jobs_run_id_round FOREIGN KEY (run_id, round) REFERENCES public.rounds(run_id, number) ON DELETE CASCADE;

ALTER TABLE ONLY public.models
    ADD CONSTRAINT fk_models_run_id FOREIGN KEY (run_id) REFERENCES public.runs(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.parts
    ADD CONSTRAINT fk_parts_run_id FOREIGN KEY (run_id) REFERENCES public.runs(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.reports
    ADD CONSTRAINT fk_reports_task_id FOREIGN KEY (task_id) REFERENCES public.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.rounds
    ADD CONSTRAINT fk_rounds_run_id FOREIGN KEY (run_id) REFERENCES public.runs(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT fk_tasks_evaluation_id FOREIGN KEY (evaluation_id) REFERENCES public.evaluations(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT fk_tasks_run_id_model FOREIGN KEY (run_id, model) REFERENCES public.models(run_id, name) ON DELETE CASCADE;

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT fk_tasks_run_id_round FOREIGN KEY (run_id, round) REFERENCES public.rounds(run_id, number) ON DELETE CASCADE;

ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT fk_tasks_site FOREIGN KEY (site) REFERENCES public.sites(name);

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT fk_tokens_site FOREIGN KEY (site) REFERENCES public.sites(name);

ALTER TABLE ONLY public.updates
    ADD CONSTRAINT fk_updates_run_id_round FOREIGN KEY (run_id, round) REFERENCES public.rounds(run_id, number) ON DELETE CASCADE;

ALTER TABLE ONLY public.updates
    ADD CONSTRAINT fk_updates_task_id FOREIGN KEY (task_id) REFERENCES public.tasks(id) ON DELETE CASCADE;
