import type { ServiceReply } from '../../engine/replies.ts';
import type { PortConfig } from '../../engine/service-spec.ts';
import type { DesiredState, TaskState } from '../../engine/task-state.ts';
import type { Diagnosis, Problem } from '../diagnosis.ts';
import type { Release } from '../releases.ts';

// What these answer, under /starling/summaries:
//
//   GET /stacks                                   Paged<StackRow>
//   GET /services?stack=&failing=                 Paged<ServiceRow>
//   GET /services/:id                             ServiceSummary
//   GET /services/:id/tasks?page=&short=&history= TaskPage
//   GET /services/:id/usage                       UsageSample
//   GET /tasks/:id                                TaskSummary
//   GET /tasks/:id/usage                          UsageSample

/** The worst first. The first two are the diagnosis's errors: `short` is too few tasks, with no other error. */
export const HEALTHS = ['failing', 'short', 'updating', 'starting', 'healthy', 'idle'] as const;
export type Health = (typeof HEALTHS)[number];

export interface ServiceRow {
  ID: string;
  Name: string;
  Stack?: string;
  Mode: 'replicated' | 'global' | 'replicated-job' | 'global-job';
  Health: Health;
  /** A few words, such as `2/3 running`. */
  State: string;
  /** Of its first error. */
  Cause?: string;
  Image: string;
  Ports: PortConfig[];
}

export interface StackRow {
  Name: string;
  /** That of its worst service. */
  Health: Health;
  Services: number;
  Failing: number;
  RunningTasks: number;
  LastRelease?: Omit<Release, 'Images'>;
}

export interface ServiceSummary extends ServiceRow {
  Service: ServiceReply;
  Diagnosis: Diagnosis;
  Restarts: number;
  /** While an update or a rollback is under way or paused, and its slots have been counted. */
  Rollout?: { Replaced: number; Slots: number };
}

export interface TaskRow {
  ID: string;
  /** Such as `web.1`. */
  Name: string;
  State: TaskState;
  DesiredState: DesiredState;
  Node?: { ID: string; Name: string };
  Image: string;
  /** When it reached its state. */
  Since: string;
  Problem?: Pick<Problem, 'Severity' | 'Cause'>;
}

/** A page is some fifty slots, with their tasks. */
export interface TaskPage {
  Rows: TaskRow[];
  /** From 1. */
  Page: number;
  Pages: number;
}

export interface TaskSummary extends TaskRow {
  Service: { ID: string; Name: string };
  Diagnosis: Diagnosis;
  CreatedAt: string;
  /** Why it took another task's place. */
  Reason?: string;
  ContainerID?: string;
  ExitCode?: number;
  Addresses: string[];
}

/** For one task. The first two are absent when no task has a fresh figure. */
export interface Gauge {
  Mean?: number;
  Peak?: number;
  Reserved?: number;
  Limit?: number;
}

export interface UsageSample {
  At: string;
  /** The running tasks that were looked at. Of a large service, those of its first slots stand for the rest. */
  Sampled: number;
  /** Those of them that have fresh figures. */
  Measured: number;
  IsPartial: boolean;
  NanoCPUs: Gauge;
  MemoryBytes: Gauge;
}
