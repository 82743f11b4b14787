/* All that a member knows. Times are milliseconds on that member's monotonic clock; zero means
 * never. Members are numbered as in the configuration. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_MEMBERS = 5,
    NOBODY = -1,
    SA_PROBE_GAP_MS = 200 /* between the queries that show a master's SA at work */
};

enum sm_state {
    SM_STOPPED,
    SM_STARTING, /* running, and has not answered yet */
    SM_NOTACTIVE,
    SM_DISCOVERING,
    SM_STANDBY,
    SM_MASTER,
    SM_STATES,
};

/* What the fabric shows of a port. */
enum presence {
    SEEN_NOTHING, /* not probed yet, or a switch on the way does not answer */
    SEEN_SM,      /* SMInfo answers */
    SEEN_NO_SM,   /* link up, IsSM clear */
    SEEN_SILENT,  /* link up, but no SMInfo, and IsSM set or unreadable */
    SEEN_LINK_DOWN,
    SEEN_DISABLED,    /* its switch port is disabled */
    SEEN_UNREACHABLE, /* every link towards its switch is down */
    SEEN_ABSENT,      /* a whole walk did not find it, and its place is unknown or taken */
    PRESENCES,
};

struct sighting {
    enum presence presence;
    enum sm_state state; /* this and the next two with SEEN_SM only */
    int priority;
    bool same_key; /* our OpenSM would heed it */
    bool answered_before;
    int64_t at;    /* when the latest probe began */
    int64_t since; /* when the first probe with this presence and state began */
};

enum link_state {
    LINK_UNKNOWN,
    LINK_UP,
    LINK_DOWN,
    LINK_MUTE /* up, but the switch is silent */
};

/* Why a member could not take over without harm. The values travel between members. */
enum unready {
    UNREADY_NOT_RUNNING = 1 << 0,
    UNREADY_STARTING = 1 << 1,
    UNREADY_NOT_ANSWERING = 1 << 2,
    UNREADY_BACKING_OFF = 1 << 3,
    UNREADY_LINK = 1 << 4,
    UNREADY_SMALLER_SIDE = 1 << 5,
    UNREADY_DRAINED = 1 << 6,
    UNREADY_FENCED = 1 << 7,
    UNREADY_LEAVING = 1 << 8,
    UNREADY_UNSUPERVISED = 1 << 9,
    UNREADY_ISOLATION = 1 << 10,
    UNREADY_STATE_BEHIND = 1 << 11,
    UNREADY_KEYS = 1 << 12,
    UNREADY_PARTITIONS = 1 << 13,
    UNREADY_ROUTING = 1 << 14,
    UNREADY_DISK = 1 << 15,
    UNREADY_RESTART = 1 << 16,
    UNREADY_OTHER_FABRIC = 1 << 17,
    UNREADY_LAST = UNREADY_OTHER_FABRIC,
};

/* Why the role fell vacant or moved. */
enum cause {
    CAUSE_START,
    CAUSE_EXITED,
    CAUSE_HUNG,
    CAUSE_LINK_LOST,
    CAUSE_FROZEN,
    CAUSE_SPLIT,
    CAUSE_HANDOVER,
    CAUSE_FORCED,
    CAUSE_ELECTION,
    CAUSES,
};

/* A value that any member may set; the highest version wins. */
struct setting {
    uint32_t version;
    int value;
};

enum {
    DRAIN_OFF,
    DRAIN_ON,
    DRAIN_FORCED
};

struct fence_record {
    uint32_t version;
    bool active;
    bool manual;          /* ordered by an operator, so only an operator lifts it */
    int method;           /* its place among the methods, when it was set */
    uint32_t agent;       /* see fence_agent_hash(); zero if that is not known */
    uint64_t switch_guid; /* zero for a fence agent */
    int switch_port;
    int64_t wall_ms;
};

/* What members gossip until they agree, and keep on disk. */
struct agreement {
    uint64_t epoch; /* the highest seen */
    int epoch_owner;
    struct setting paused;
    struct setting strikes; /* masters recently killed for doing no work */
    struct setting drained[MAX_MEMBERS];
    struct fence_record fences[MAX_MEMBERS];
};

/* How one member's smwarden.yaml has the master chosen. */
struct ranking {
    int master_priority;         /* zero if it does not tell */
    int priorities[MAX_MEMBERS]; /* negative for a member that it does not list */
    bool by_pacemaker;
};

/* What a member says of itself in each heartbeat. */
struct report {
    enum sm_state state;
    int priority;
    unsigned unready;
    unsigned hears; /* a bit per member */
    uint64_t term;  /* the epoch in which it is master */
    bool leader, serving;
    int replaced;       /* the master that it took over from by decision, on the larger side */
    bool claiming;      /* raised, and waiting for a handover */
    bool awaits_master; /* held only until its master answers SMInfo again */
    int offers_to;      /* the member to which it is handing over */
    int asks_for;       /* the member that an operator here wants as master, ... */
    uint64_t asks_in;   /* ... in place of the master of this term */
    enum cause stopped_by;
    unsigned fencing;   /* a bit per member that it is fencing now */
    int64_t silent_ms;  /* how long its idle master has not answered; zero while it does */
    int64_t kill_in_ms; /* when it will end that master; zero if it will not */
    struct ranking ranking;
    struct agreement agreement;
};

struct peer_evidence {
    int64_t heard_at;
    int64_t state_heard_at; /* when report.state was first heard */
    int64_t ran_at;  /* its host last showed that it runs: by refusing a heartbeat, or at its SA */
    bool supervised; /* its supervisor has been known to manage its OpenSM */
    bool has_our_files; /* it has taken them, and written them for its OpenSM */
    struct report report;
    struct sighting seen;
};

struct local_evidence {
    bool running;              /* an OpenSM that we started or adopted */
    int64_t changed_at;        /* when one last started or ended */
    int start_priority;        /* in its file */
    struct sighting seen;      /* of our own port */
    bool priority_costs_sweep; /* it has no console for us */
    bool dying;                /* it has been killed, and has not gone yet */
    bool acting;               /* an action is under way, or its effect has not been probed yet */
    int64_t dropped_at;        /* when an action last failed, or was dropped as stale */
    int64_t ignored_at;        /* when it last answered SMInfo, but not an order */
    enum link_state link;
    int64_t link_up_at;
    bool active;            /* some SM has brought our port up */
    int64_t answered_at;    /* SMInfo */
    int64_t sa_answered_at; /* zero until an SA, ours or another, has answered this member */
    int64_t busy_at;        /* last seen using CPU */
    int64_t sweeping_at;    /* last seen sending requests, in a heavy sweep that is awaited */
    int64_t unrouted_at;    /* when a sweep last ended because no engine could route */
    bool logs_sweeps;       /* its log would show the end of a sweep */
    bool files_behind;      /* the fabric tells of an apply that we lack */
    unsigned unready;       /* the reasons that lie in files and replicas */
};

/* What the latest walk of the fabric found. */
struct walk_evidence {
    int64_t started, finished;
    bool minority;       /* it reached less than half of the agreed topology */
    bool shares_nothing; /* or none of it at all */
    int64_t stuck_since; /* responsive ports have been in Init since then, with no sweep */
    int64_t crossed_at;  /* the switches then led one member's LID to another */
};

struct evidence {
    int64_t now;
    struct local_evidence local;
    struct walk_evidence walk;
    struct peer_evidence peers[MAX_MEMBERS]; /* our own entry is unused */
    /* The master, and the highest standby with our key, among SMs that are not members. */
    struct stranger_evidence {
        uint64_t guid; /* zero if there is none */
        struct sighting seen;
    } stranger_master, stranger_standby;
};
