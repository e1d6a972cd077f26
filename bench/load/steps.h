/* What the simulated ranks ask of the service, and what they expect back. */
#pragma once

#include "client.h"

struct job {
    int size;
    uint64_t service_incarnation;
    int64_t arrivals; /* at the calls that must wait for every rank */
    int finished;
};

struct rank {
    struct job *job;
    int index;
    struct client *client;
    const struct step *step;
    int repeat;   /* within the step */
    int meetings; /* such calls that it has made */
};

/* A workload is an array of these, which ends in one of zeros. */
struct step {
    void (*ask)(struct rank *rank);
    void (*check)(struct rank *rank, struct jr_span reply);
    int (*repeats)(const struct rank *rank); /* NULL for once */
};

/* Each rank puts 1 kB. Rank 0 gets those, and puts 100 kB, which all get. Then three barriers. */
extern const struct step topology_steps[];
/* Each rank puts 200 bytes, and gets each peer's twice. */
extern const struct step gloo_steps[];
