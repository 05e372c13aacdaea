import type { AlertKind } from '../../core/protocol/alerts.ts';
import { partition } from '../store/partition.ts';
import type { Ref } from '../store/store.ts';

export interface Try {
  at: number;
  isDelivered: boolean;
  answer: string;
}

export interface Webhook {
  id: string;
  name: string;
  host: string;
  /** The ID of the value that holds its `Target`. */
  target: string;
  /** The number of the last message that it is done with. */
  done: number;
  dropped: number;
  /** The tries since the last delivery. No other begins before `at`. */
  retry?: { tries: number; at: number };
  last?: Try;
}

export interface Target {
  url: string;
  secret: string;
}

/** What an alert is about. */
export interface Subject {
  kind: AlertKind;
  id: string;
  name: string;
  /** How many it stands for, if there are too many to name. */
  count?: number;
}

export interface Explanation {
  cause: string;
  fix: string;
}

/** An alert, from when it is first seen until its end is announced. */
export interface Tracked extends Subject {
  since: number;
  /** When its start is to be announced, and its end. It has both if it was over before it was announced. */
  firesAt?: number;
  clearsAt?: number;
  isAnnounced?: true;
  isFlapping?: true;
  /** It is announced even if it is over by then. */
  isFinal?: true;
  /** Kept until it is announced. */
  explanation?: Explanation;
}

/** It exists for as long as there is a webhook. */
export interface AlertState {
  tracked: Tracked[];
  /** The alerts that ended lately, so that one that comes back is known to flap. */
  ended: { kind: AlertKind; id: string; at: number }[];
  /** The number of the last message, and its time. */
  sent: number;
  sentAt: number;
}

/** One copy serves every webhook. */
export interface Message {
  id: string;
  number: number;
  at: number;
  body: string;
}

/** A new message takes the place of the one that is this much older. One commit can delete them all. */
export const MESSAGES_KEPT = 50;

export const webhooks = partition<Webhook>('webhooks');
export const alertStateKey: Ref<AlertState> = { pk: 'alerts', sk: 'alerts' };
const messages = partition<Message>('alert-messages');
export const messageKey = (number: number): Ref<Message> => messages.at(`${number % MESSAGES_KEPT}`);
