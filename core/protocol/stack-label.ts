// Apart from stacks.ts, so that the dashboard can have it without the schemas.
export const STACK_LABEL = 'com.docker.stack.namespace';
