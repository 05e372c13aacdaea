export const INGRESS_LABEL = 'starling.ingress';

/** Whether each node sends the service's ingress ports to its own tasks alone, which then see their clients' addresses. */
export const hasLocalIngress = (serviceLabels: Record<string, string> = {}): boolean =>
  serviceLabels[INGRESS_LABEL] === 'local';
