// Self-checking: any failure ends the run with $fatal, and a good run prints PASS.
// With +stream=FILE it also tallies that file's codes, one decimal digit to a line.
module slot_classifier_tb;
  localparam int BUCKETS = 5;
  localparam int WIDTH = 4;

  logic [2:0] code;
  wire [BUCKETS-1:0] outputs;  // bit n is the output for code n
  int tally[BUCKETS];
  int slots;

  slot_classifier classifier (
      .code(code),
      .retiring(outputs[0]),
      .frontend(outputs[1]),
      .bad_speculation(outputs[2]),
      .core(outputs[3]),
      .memory(outputs[4])
  );

  task automatic clear;
    slots = 0;
    for (int i = 0; i < BUCKETS; i++) tally[i] = 0;
  endtask

  task automatic drive(input int value, input int times);
    repeat (times) begin
      code = value[2:0];
      #1;
      slots++;
      for (int i = 0; i < BUCKETS; i++) if (outputs[i]) tally[i] = tally[i] + 1;
    end
  endtask

  // The input has three bits and there is no state, so trying all eight is a proof.
  task automatic prove_exclusive;
    logic [BUCKETS-1:0] expected;
    for (int value = 0; value < 8; value++) begin
      drive(value, 1);
      expected = '0;
      if (value < BUCKETS) expected[value] = 1'b1;
      if (outputs !== expected) $fatal(1, "code %0d gives %b, not %b", value, outputs, expected);
    end
    $display("the outputs are exclusive for all 8 codes");
  endtask

  task automatic check_split;
    int total, ipc_hundredths;
    clear();
    drive(0, 35);
    drive(1, 20);
    drive(2, 10);
    drive(3, 15);
    drive(4, 20);
    total = 0;
    for (int i = 0; i < BUCKETS; i++) total += tally[i];
    if (total != 100) $fatal(1, "the buckets hold %0d slots, not 100", total);
    ipc_hundredths = 100 * tally[0] / (total / WIDTH);
    if (ipc_hundredths != 140) $fatal(1, "IPC is %0d hundredths, not 140", ipc_hundredths);
    $display("the split sums to %0d slots, with IPC %0d.%02d", total, ipc_hundredths / 100,
             ipc_hundredths % 100);
  endtask

  task automatic tally_stream(input string path);
    int file, value;
    file = $fopen(path, "r");
    if (file == 0) $fatal(1, "cannot open %s", path);
    clear();
    while ($fscanf(file, "%d", value) == 1) begin
      if (value < 0 || value > 7) $fatal(1, "slot %0d has the code %0d", slots, value);
      drive(value, 1);
    end
    $fclose(file);
    $display("tally slots=%0d retiring=%0d frontend=%0d bad_speculation=%0d core=%0d memory=%0d",
             slots, tally[0], tally[1], tally[2], tally[3], tally[4]);
  endtask

  string stream;
  initial begin
    prove_exclusive();
    check_split();
    if ($value$plusargs("stream=%s", stream)) tally_stream(stream);
    $display("PASS");
    $finish;
  end
endmodule
