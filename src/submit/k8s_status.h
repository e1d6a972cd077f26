/* Reading what Kubernetes says of a Job and its pods. Results are borrowed from the object. */
#pragma once

#include "submit/engine.h"

enum jr_k8s_stage { JR_K8S_WAITING, JR_K8S_RUNNING, JR_K8S_ENDED };

/* The condition of this type, if it has that status; else NULL. */
const json_t *jr_k8s_condition(const json_t *object, const char *type, const char *status);

/* The stage of our container. */
enum jr_k8s_stage jr_k8s_pod_stage(const json_t *pod);
/* Its exit status, or -1. */
int jr_k8s_pod_status(const json_t *pod);
bool jr_k8s_pod_is_first(const json_t *pod);

/* Fills `waiting` if it is empty, or `trouble` if the pod can never run. */
void jr_k8s_explain_pod(const json_t *pod, const char *image, struct jr_progress *progress);

/* The exit status that a Job's Failed condition names, or -1. */
int jr_k8s_failure_status(const json_t *condition);
