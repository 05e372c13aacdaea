import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import type { Service } from './records.ts';

export const stackOf = (service: Service | undefined): string | undefined => service?.spec.Labels?.[STACK_LABEL];

/** It is the start of its services' names. */
export const isStackName = (name: string): boolean => /^[a-zA-Z0-9][\w.-]{0,62}$/.test(name);
