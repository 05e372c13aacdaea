/** Something that was claimed cannot be had. The message is for the operator, and says what to do. */
export class Unavailable extends Error {}
