/** The node is in no cluster, and starting the agent again as it is will not change that. */
export class NotAMember extends Error {}

/** What the agent then exits with. The systemd unit names it, so as not to restart it. */
export const NOT_A_MEMBER_STATUS = 3;
