export type ResourceKind = 'network' | 'volume' | 'secret' | 'config';

export interface ResourceUser {
  Kind: 'service' | 'volume';
  Name: string;
}

/** `GET /starling/summaries/KINDs/ID`, and a row of `GET /starling/summaries/KINDs`. */
export interface ResourceSummary {
  ID: string;
  Name: string;
  Stack?: string;
  CreatedAt: string;
  Driver?: string;
  Subnet?: string;
  /** False for the host's network, and for one that is only shared with the token. It may still be in use. */
  IsRemovable: boolean;
  /** The first few by name, of those whose present spec names it and that the token may see. */
  UsedBy: ResourceUser[];
  UserCount: number;
}
