// Gives one dispatch slot to exactly one top-down bucket. Combinational.
module slot_classifier (
    input  logic [2:0] code,  // 5 to 7 are reserved, and raise no output
    output logic       retiring,
    output logic       frontend,
    output logic       bad_speculation,
    output logic       core,
    output logic       memory
);
  localparam logic [2:0] RETIRING = 3'd0;
  localparam logic [2:0] FRONTEND = 3'd1;
  localparam logic [2:0] BAD_SPECULATION = 3'd2;
  localparam logic [2:0] CORE = 3'd3;
  localparam logic [2:0] MEMORY = 3'd4;

  assign retiring = code == RETIRING;
  assign frontend = code == FRONTEND;
  assign bad_speculation = code == BAD_SPECULATION;
  assign core = code == CORE;
  assign memory = code == MEMORY;
endmodule
