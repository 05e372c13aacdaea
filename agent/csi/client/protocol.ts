import type { MethodDefinition } from '@grpc/grpc-js';
import protobuf from 'protobufjs';

// The part of CSI 1.x that Starling uses. Only the names of services and calls, and the numbers of fields and values,
// reach the wire; a reader skips the fields that are left out here.
const SCHEMA = `
syntax = "proto3";
package csi.v1;

service Identity {
  rpc GetPluginCapabilities(Nothing) returns (PluginCapabilities);
  rpc Probe(Nothing) returns (Readiness);
}
service Controller {
  rpc ControllerGetCapabilities(Nothing) returns (ControllerCapabilities);
  rpc CreateVolume(Create) returns (Created);
  rpc DeleteVolume(Delete) returns (Nothing);
  rpc ControllerPublishVolume(Attach) returns (Attached);
  rpc ControllerUnpublishVolume(Detach) returns (Nothing);
}
service Node {
  rpc NodeGetCapabilities(Nothing) returns (NodeCapabilities);
  rpc NodeGetInfo(Nothing) returns (NodeInfo);
  rpc NodeStageVolume(Stage) returns (Nothing);
  rpc NodeUnstageVolume(Unstage) returns (Nothing);
  rpc NodePublishVolume(Publish) returns (Nothing);
  rpc NodeUnpublishVolume(Unpublish) returns (Nothing);
}

message Nothing {}
message Topology { map<string, string> segments = 1; }

message Readiness {
  message Flag { bool value = 1; }
  Flag ready = 1;
}
message PluginCapabilities {
  enum Type { UNKNOWN = 0; CONTROLLER_SERVICE = 1; VOLUME_ACCESSIBILITY_CONSTRAINTS = 2; }
  message Kind { Type type = 1; }
  message Entry { Kind service = 1; }
  repeated Entry capabilities = 1;
}
message ControllerCapabilities {
  enum Type { UNKNOWN = 0; CREATE_DELETE_VOLUME = 1; PUBLISH_UNPUBLISH_VOLUME = 2; PUBLISH_READONLY = 8; }
  message Kind { Type type = 1; }
  message Entry { Kind rpc = 1; }
  repeated Entry capabilities = 1;
}
message NodeCapabilities {
  enum Type { UNKNOWN = 0; STAGE_UNSTAGE_VOLUME = 1; }
  message Kind { Type type = 1; }
  message Entry { Kind rpc = 1; }
  repeated Entry capabilities = 1;
}
message NodeInfo {
  string node_id = 1;
  int64 max_volumes_per_node = 2;
  Topology accessible_topology = 3;
}

message Capability {
  enum Mode {
    UNKNOWN = 0;
    SINGLE_NODE_WRITER = 1;
    SINGLE_NODE_READER_ONLY = 2;
    MULTI_NODE_READER_ONLY = 3;
    MULTI_NODE_SINGLE_WRITER = 4;
    MULTI_NODE_MULTI_WRITER = 5;
  }
  message Access { Mode mode = 1; }
  message Mount { string fs_type = 1; repeated string mount_flags = 2; }
  oneof access_type { Nothing block = 1; Mount mount = 2; }
  Access access_mode = 3;
}

message Create {
  message Range { int64 required_bytes = 1; int64 limit_bytes = 2; }
  message Places { repeated Topology requisite = 1; repeated Topology preferred = 2; }
  string name = 1;
  Range capacity_range = 2;
  repeated Capability volume_capabilities = 3;
  map<string, string> parameters = 4;
  map<string, string> secrets = 5;
  Places accessibility_requirements = 7;
}
message Created {
  message Volume {
    int64 capacity_bytes = 1;
    string volume_id = 2;
    map<string, string> volume_context = 3;
    repeated Topology accessible_topology = 5;
  }
  Volume volume = 1;
}
message Delete { string volume_id = 1; map<string, string> secrets = 2; }
message Attach {
  string volume_id = 1;
  string node_id = 2;
  Capability volume_capability = 3;
  bool readonly = 4;
  map<string, string> secrets = 5;
  map<string, string> volume_context = 6;
}
message Attached { map<string, string> publish_context = 1; }
message Detach { string volume_id = 1; string node_id = 2; map<string, string> secrets = 3; }

message Stage {
  string volume_id = 1;
  map<string, string> publish_context = 2;
  string staging_target_path = 3;
  Capability volume_capability = 4;
  map<string, string> secrets = 5;
  map<string, string> volume_context = 6;
}
message Unstage { string volume_id = 1; string staging_target_path = 2; }
message Publish {
  string volume_id = 1;
  map<string, string> publish_context = 2;
  string staging_target_path = 3;
  string target_path = 4;
  Capability volume_capability = 5;
  bool readonly = 6;
  map<string, string> secrets = 7;
  map<string, string> volume_context = 8;
}
message Unpublish { string volume_id = 1; string target_path = 2; }
`;

const root = protobuf.parse(SCHEMA).root.resolveAll();

/** As in `Node/NodeStageVolume`. */
export type MethodName = `${'Identity' | 'Controller' | 'Node'}/${string}`;

/** Messages are plain objects with camel-case fields. An absent message reads as null, and other fields as zero. */
export function methodNamed(name: MethodName): MethodDefinition<object, object> {
  const [service, call = ''] = name.split('/');
  const { resolvedRequestType: request, resolvedResponseType: response } =
    root.lookupService(`csi.v1.${service}`).methods[call] ?? {};
  if (!request || !response) throw new Error(`${name} is not one of the CSI calls in use`);
  return {
    path: `/csi.v1.${name}`,
    requestStream: false,
    responseStream: false,
    requestSerialize: encoder(request),
    requestDeserialize: decoder(request),
    responseSerialize: encoder(response),
    responseDeserialize: decoder(response),
  };
}

function encoder(type: protobuf.Type): (message: object) => Buffer {
  return (message) => Buffer.from(type.encode(type.fromObject(message)).finish());
}

function decoder(type: protobuf.Type): (bytes: Buffer) => object {
  return (bytes) => type.toObject(type.decode(bytes), { defaults: true, enums: String, longs: Number });
}
