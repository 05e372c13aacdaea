// `docker node inspect` shows only Swarm's fields, so an agent tells these among its engine's labels.

export const VERSION_LABEL = 'starling.agent.version';

/** New with each `starling host upgrade`, which by this tells the new agent from the old, even of one version. */
export const INSTALL_LABEL = 'starling.agent.install';
