<?xml version="1.0"?>
<ruleset name="cronward">
    <file>src/cronward/php</file>
    <arg name="extensions" value="php"/>
    <rule ref="PSR12">
        <!-- PHP loads these files by their paths, so that they both declare and act. -->
        <exclude name="PSR1.Files.SideEffects"/>
    </rule>
    <rule ref="Generic.PHP.Syntax"/>
</ruleset>
